"""The task that chooses settings with keras-tuner, on rows held out of the training set."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

import keras_tuner
from sklearn.model_selection import train_test_split

from experiments.registry import TASKS
from experiments.study import Settings
from experiments.tasks import datasets, models
from experiments.tasks.datasets import Samples
from experiments.tasks.fitting import fit
from experiments.tasks.scoring import Scorer
from experiments.workspace import Context


def with_choices(settings: Settings, choices: Settings) -> Settings:
    """`learning_rate` is a setting of the run, and every other choice is an argument of its model."""
    arguments = {**settings.get("model_args", {}), **choices}
    return {**settings, "learning_rate": arguments.pop("learning_rate"), "model_args": arguments}


def _choices(trial: Any) -> dict[str, Any]:
    return {name: json.loads(text) for name, text in trial.hyperparameters.values.items()}


class _Search(keras_tuner.RandomSearch):
    """Trains each trial with the code that trains the final model. Finished trials in `folder` are kept."""

    def __init__(self, settings: Settings, train: Samples, validation: Samples, folder: Path) -> None:
        self._settings, self._train, self._validation = settings, train, validation
        space = keras_tuner.HyperParameters()
        for name, values in settings["space"].items():
            space.Choice(name, [json.dumps(value) for value in values])  # as text, since a choice cannot be a list
        super().__init__(
            objective="val_loss",  # on a few dozen rows, accuracy would be all ties
            max_trials=settings["trials"],
            seed=settings["seed"] + 1,  # keras-tuner takes 0 for no seed
            hyperparameters=space,
            max_consecutive_failed_trials=None,
            directory=folder.parent,
            project_name=folder.name,
        )

    def run_trial(self, trial: Any, **search_arguments: Any) -> dict[str, float]:
        start = time.process_time()
        settings = with_choices(self._settings, _choices(trial))
        model = models.build(settings, self._train[0])
        scorer = Scorer(model)
        fit(model, settings, self._train, scorer, watched={})
        scores = scorer.validation(self._validation)
        print(f"  trial {_choices(trial)}: validation loss {scores['val_loss']:.4f}", flush=True)
        return scores | {"seconds": time.process_time() - start}

    def finished(self) -> list[dict[str, Any]]:
        """The completed trials, best first."""
        trials = [trial for trial in self.oracle.trials.values() if trial.status == "COMPLETED"]
        return [
            {"choices": _choices(trial)}
            | {name: float(trial.metrics.get_best_value(name)) for name in ("val_loss", "val_accuracy", "seconds")}
            for trial in sorted(trials, key=lambda trial: trial.score)
        ]


@TASKS.register("search")
def search(settings: Settings, context: Context) -> dict[str, Any]:
    """Tries `trials` points of `space`, with `split` giving the numbers of training and validation rows."""
    x, y = datasets.load(settings, context.mnist)[0]
    train_size, validation_size = settings["split"]
    x_train, x_validation, y_train, y_validation = train_test_split(
        x, y, train_size=train_size, test_size=validation_size, stratify=y, random_state=settings["seed"]
    )
    folder = context.checkpoints / "trials"
    tuner = _Search(settings, (x_train, y_train), (x_validation, y_validation), folder)
    seconds_before_resuming = sum(trial["seconds"] for trial in tuner.finished())
    tuner.search(verbose=0)
    if not (trials := tuner.finished()):
        shutil.rmtree(folder)  # or the next attempt would find its trials used up
        raise RuntimeError("Every trial of the search failed, with the errors above.")
    return {
        "chosen": trials[0]["choices"],
        "trials": trials,
        "failed_trials": len(tuner.oracle.trials) - len(trials),
        "seconds_before_resuming": seconds_before_resuming,
    }
