"""The tasks that train one model and test it."""

import statistics
from typing import Any

import keras

import tfqnn
from experiments.registry import TASKS
from experiments.study import Settings
from experiments.tasks import datasets, models
from experiments.tasks.fitting import fit
from experiments.tasks.saving import save_model
from experiments.tasks.scoring import Scorer
from experiments.tasks.search import with_choices
from experiments.workspace import Context

_WATCHED_ROWS = 500


@TASKS.register("train")
def train(settings: Settings, context: Context) -> dict[str, Any]:
    """Trains with the settings that docs/results/running.md lists, and with the choices of a search that it needs."""
    results: dict[str, Any] = {}
    if context.needed:
        settings = with_choices(settings, context.needed["chosen"])
        results |= {"chosen": context.needed["chosen"], "search_seconds": context.needed["seconds"]}
    parts = dict(zip(("train", "test", "full_test"), datasets.load(settings, context.mnist), strict=False))
    x, y = parts["train"]
    model = models.build(settings, x)
    scorer = Scorer(model)
    watched = parts if settings.get("test_curve") else {"train": (x[:_WATCHED_ROWS], y[:_WATCHED_ROWS])}
    checkpoint = context.checkpoints / "state.npz" if settings.get("long") else None
    recorder = fit(model, settings, (x, y), scorer, watched, checkpoint)

    results |= {name: scorer.accuracy(samples) for name, samples in parts.items()}
    if settings.get("save") and settings["seed"] == 0:
        stem = context.saved_models / settings["save"]
        results["saved"] = save_model(model, scorer, x, stem, settings.get("export", False))
    return results | {
        "weights": sum(variable.numpy().size for variable in model.trainable_variables),
        # The first period includes the tracing.
        "step_seconds": statistics.median(recorder.step_seconds[1:] or recorder.step_seconds),
        **recorder.results(),
    }


@TASKS.register("validate")
def validate(settings: Settings, context: Context) -> dict[str, Any]:
    """A trial of some settings, on a dataset whose second part is for validation."""
    (x, y), validation = datasets.load(settings, context.mnist)
    model = models.build(settings, x)
    scorer = Scorer(model)
    recorder = fit(model, settings, (x, y), scorer, {}, context.checkpoints / "state.npz")
    return scorer.validation(validation) | recorder.results()


@TASKS.register("fine_tune")
def fine_tune(settings: Settings, context: Context) -> dict[str, Any]:
    """Tests the model that the needed run saved under melbourne's noise, trains it there, and tests it again."""
    assert context.needed, "a cell of this task must need a run that saves its model"
    train, *_, test = datasets.load(settings, context.mnist)
    ideal = keras.saving.load_model(context.saved_models / context.needed["saved"][0])
    model = tfqnn.reconfigure(ideal, noise=tfqnn.noise.melbourne())
    scorer = Scorer(model)
    results = {"ideal": Scorer(ideal).accuracy(test), "noisy": scorer.accuracy(test)}
    recorder = fit(model, settings, train, scorer, {}, context.checkpoints / "state.npz")
    return results | {"fine_tuned": scorer.accuracy(test)} | recorder.results()


@TASKS.register("train_ansatz")
def train_ansatz(settings: Settings, context: Context) -> dict[str, Any]:
    """`train`, with the expressibility of the model's ansatz on 4 qubits: on 9 it no longer tells ansätze apart."""
    ansatz, depth = (settings["model_args"][key] for key in ("ansatz", "depth"))
    measure = tfqnn.analysis.expressibility(ansatz, 4, depth, samples=settings["pairs"], seed=settings["seed"])
    return train(settings, context) | {"expressibility": float(measure.value)}
