import fcntl
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from experiments import __main__ as cli
from experiments.registry import DATASETS, MODELS, STUDIES, TASKS
from experiments.report.tables import study_table
from experiments.runner import execute, schedule
from experiments.store import append_row, read_rows
from experiments.study import Cell, Run, Study, stage
from experiments.tasks import checkpoints
from experiments.tasks.batches import plan_stages
from experiments.tasks.fitting import fit
from experiments.tasks.scoring import Scorer
from experiments.workspace import ROOT, Context, Workspace

STAND_IN = """
import os, signal, sys
from pathlib import Path
from experiments.registry import STUDIES, TASKS
from experiments.study import Cell, Study

if "RESTART" in os.environ:
    sys.modules["__main__"]._PROCESS_SECONDS = 0

@TASKS.register("count")
def count(settings, context):
    assert "tensorflow" not in sys.modules
    name = f"{settings['letter']}{settings['seed']}"
    if name == os.environ.get("KILL"):
        os.kill(os.getpid(), signal.SIGKILL)
    if name == os.environ.get("FAIL"):
        raise RuntimeError("diverged")
    with Path("computed").open("a") as file:
        print(name, file=file)
    return {"threads": os.environ.get("TF_NUM_INTRAOP_THREADS")}

for letters in ("ab", "bc"):
    STUDIES.add(letters, Study("", [Cell({}, {"task": "count", "letter": letter}) for letter in letters], seeds=3))
"""
ALL_OF_AB = ["a0", "b0", "a1", "b1", "a2", "b2"]
TINY_MLP = {"model": "mlp", "model_args": {"hidden": 3}, "data": "wine", "optimizer": "adam", "seed": 0}


@pytest.fixture
def command(tmp_path):
    (tmp_path / "stand_in.py").write_text(STAND_IN)

    def run(*arguments, **variables):
        line = [sys.executable, "-m", "experiments", *arguments, "--plugin=stand_in", "--results=out"]
        variables = os.environ | {"PYTHONPATH": str(ROOT)} | variables
        return subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=60)

    return run


def computed(folder):
    return (folder / "computed").read_text().split()


def test_a_killed_study_resumes_without_losing_or_repeating_a_run(command, tmp_path):
    assert command("run", "ab", KILL="b1").returncode == -signal.SIGKILL
    rows = tmp_path / "out" / "rows.jsonl"
    with rows.open("a") as file:
        file.write('{"run":"half a r')
    assert "3/6" in next(line for line in command("list").stdout.splitlines() if line.startswith("ab "))
    assert command("run", "ab").returncode == 0
    assert computed(tmp_path) == ALL_OF_AB
    assert len([json.loads(line) for line in rows.read_text().splitlines()]) == 6


def test_shards_side_by_side_compute_each_shared_run_once_on_one_thread(command, tmp_path):
    with ThreadPoolExecutor() as pool:
        shards = list(pool.map(lambda shard: command("run", "ab", "bc", "--shard", shard), ["1/2", "2/2"]))
    assert all("done in" in shard.stdout for shard in shards)
    assert sorted(computed(tmp_path)) == [letter + seed for letter in "abc" for seed in "012"]
    assert [row["results"]["threads"] for row in read_rows(tmp_path / "out" / "rows.jsonl").values()] == ["1"] * 9


def test_an_old_process_replaces_itself_and_a_failed_run_holds_up_no_other(command, tmp_path):
    result = command("run", "ab", RESTART="1", FAIL="b2")
    assert (result.returncode, computed(tmp_path)) == (1, ALL_OF_AB[:-1])
    assert all(f"[1/{left}]" in result.stdout for left in range(1, 7))
    assert "diverged" in result.stderr


def test_no_run_starts_after_the_time_is_up(command, tmp_path):
    assert command("run", "ab", "--minutes=0").returncode == 0
    assert not (tmp_path / "computed").exists()


def test_a_run_that_another_process_holds_is_skipped_with_the_run_that_needs_it(tmp_path):
    workspace, first = Workspace(tmp_path), Run({"task": "unknown"})
    workspace.checkpoints.mkdir()
    with (workspace.checkpoints / f"{first.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert execute([first, Run({"task": "unknown"}, first)], workspace).failed == 0
    assert execute([first], workspace).failed == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nothing"], "no study named 'nothing'"),
        (["run", "nothing", "--shard=0/2"], "I from 1 to N"),
        (["run", "all", "--minutes=0", "--mnist=missing.npz"], "--mnist must be a file"),
        (["run", "bowles-*"], "bowles-iqp-kernel needs the data of Bowles et al."),
        (["run", "bowles-svc", "--bowles=missing.npz"], "--bowles must be a file"),
        (["list", "--quick", f"--results={Workspace().results}"], "would replace the published"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, capsys):
    with pytest.raises(SystemExit):
        cli.main(arguments)
    assert message in capsys.readouterr().err


def test_a_damaged_row_is_named(tmp_path):
    (tmp_path / "rows").write_text('{"run": "a"}\n<<<<<<<\n')
    with pytest.raises(ValueError, match="Line 2"):
        read_rows(tmp_path / "rows")


def test_the_studies_share_their_baselines_and_each_saved_model_has_one_run():
    studies = STUDIES.all()
    assert len(schedule([studies["qian-true-labels"], studies["qian-batch-size"]])) == 170 + 240 - 40
    saves = [run.settings.get("save") for run in schedule(studies.values()) if run.settings["seed"] == 0]
    expected = ["dou_model_1", "dou_model_2", "mnist_qfe", "mnist_qfe_gap"]
    expected += ["wine_pqc", "wine_pqc_noisy", "wine_qenn", "wine_qnnn"]
    assert sorted(filter(None, saves)) == expected


def test_a_partial_table_gives_seeds_mean_and_spread(tmp_path):
    study = Study("", [Cell({"Model": name}, {"model": name}) for name in "ab"], seeds=3, metrics=["test", "gap"])
    for seed, test in enumerate([0.7, 0.9]):
        results = {"train": 0.95, "test": test, "seconds": 2.0}
        append_row(tmp_path / "rows", {"run": study.cells[0].run(seed).name, "results": results})
    lines = study_table(study, read_rows(tmp_path / "rows")).splitlines()
    assert lines[2:] == ["| a | 2/3 | 80.0 ± 14.1 | 15.0 ± 14.1 | 2.0 |", "| b | not run |  |  |  |"]


def test_a_slow_cell_takes_fewer_seeds_and_its_line_says_how_many(tmp_path):
    slow, quick = Cell({"Model": "a"}, {"model": "a"}, most_seeds=1), Cell({"Model": "b"}, {"model": "b"}, most_seeds=5)
    study = Study("", [slow, quick], seeds=3, metrics=[])
    assert [tuple(run.settings.values()) for run in study.runs()] == [("a", 0), ("b", 0), ("b", 1), ("b", 2)]
    append_row(tmp_path / "rows", {"run": slow.run(0).name, "results": {"seconds": 2.0}})
    assert study_table(study, read_rows(tmp_path / "rows")).splitlines()[2] == "| a | 1/1 | 2.0 |"


def test_every_pass_sees_each_row_of_its_stage_once():
    settings = {"seed": 0, "learning_rate": 0.1, "stages": [stage(100, 4, samples=8), stage(3, None, 0.5)]}
    first, second = plan_stages(settings, available=12)
    assert (first.indices.shape, first.passes_per_period) == ((20, 10, 4), 5)
    assert (np.sort(first.indices.reshape(100, 8)) == np.arange(8)).all()
    assert (second.indices.shape, second.learning_rate) == ((3, 1, 12), 0.05)


def test_scores_of_labels_and_of_classes():
    binary, classes = (Scorer(keras.Sequential([keras.Input((n,)), keras.layers.Identity()])) for n in (1, 2))
    samples = np.float32([[0.5], [0.0], [-1.0], [1.0]]), np.float32([1, -1, 1, 1])
    assert binary.validation(samples) == {"val_accuracy": 0.75, "val_loss": (0.25 + 1 + 4) / 4}
    samples = np.float32([[0.2, 0.8], [0.6, 0.4]]), np.array([1, 1])
    assert classes.validation(samples) == {"val_accuracy": 0.5, "val_loss": pytest.approx(-np.log(0.32) / 2)}
    assert classes.accuracy(samples) == 0.5


def test_an_interrupted_long_run_continues_as_if_unbroken(tmp_path, monkeypatch):
    settings = TINY_MLP | {"learning_rate": 0.05, "long": True, "stages": [stage(1, 16), stage(3, 16, 0.5)]}
    save, epochs = checkpoints.save, []

    def save_and_stop(path, model, progress):
        save(path, model, progress)
        epochs.append(progress["curves"]["epoch"][-1])
        if len(epochs) == 2:
            raise KeyboardInterrupt

    context = Context(tmp_path, tmp_path)
    unbroken = TASKS["train"](settings, context)
    (tmp_path / "state.npz").unlink()
    monkeypatch.setattr(checkpoints, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        TASKS["train"](settings, context)
    resumed = TASKS["train"](settings, context)
    assert epochs == [1, 2, 3, 4]
    assert resumed["curves"] == unbroken["curves"]
    assert resumed["seconds_before_resuming"] > 0


def test_a_search_chooses_without_a_test_set_and_keeps_its_trials(tmp_path):
    DATASETS.add("no_test", lambda seed, mnist_path: (DATASETS["wine"](seed, None)[0], None))
    settings = TINY_MLP | {"data": "no_test", "stages": [stage(10, 8)], "split": [43, 22], "trials": 2}
    settings["space"] = {"learning_rate": [0.0, 0.05]}
    first, again = (TASKS["search"](settings, Context(tmp_path, tmp_path)) for _ in range(2))
    assert first["chosen"] == {"learning_rate": 0.05}
    assert len(first["trials"]) == 2
    assert again["trials"] == first["trials"]


def test_validation_images_are_training_images_outside_the_6000(tmp_path):
    # An image's first two pixels hold its number, and the test images are white.
    numbers, x = np.arange(6500), np.zeros((6500, 28, 28), "uint8")
    x[:, 0, 0], x[:, 0, 1] = divmod(numbers, 100)
    white = np.full((600, 28, 28), 255, "uint8")
    np.savez(tmp_path / "m.npz", x_train=x, y_train=numbers % 10, x_test=white, y_test=numbers[:600] % 10)
    train, (images, labels) = DATASETS["mnist_validation"](1, tmp_path / "m.npz", samples=500)
    np.testing.assert_array_equal(train[0], DATASETS["mnist"](1, tmp_path / "m.npz", paper="dou")[0][0])
    trained_on, held_out = (100 * part[:, 0, 0, 0] + part[:, 0, 1, 0] for part in (train[0], images))
    assert sorted([*trained_on, *held_out]) == numbers.tolist() and (held_out % 10 == labels).all()


def test_label_smoothing_spreads_its_share_over_all_classes():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, use_bias=False, kernel_initializer="identity")])
    settings = {"seed": 0, "optimizer": "sgd", "learning_rate": 0.0, "label_smoothing": 0.2, "stages": [stage(1, 2)]}
    samples = np.float32([[0.2, 0.8], [0.6, 0.4]]), np.array([1, 0])
    (loss,) = fit(model, settings, samples, Scorer(model), {}).curves["loss"]
    assert loss == pytest.approx(-(0.9 * np.log(0.8 * 0.6) + 0.1 * np.log(0.2 * 0.4)) / 2)


@pytest.mark.parametrize("cell", STUDIES["dou-models"].cells, ids=lambda cell: cell.labels["Model"])
def test_the_chosen_settings_are_the_defaults_of_the_library(cell):
    x = np.random.default_rng(0).uniform(0, 255, (1, 14, 14, 1)).astype("float32")
    shallow = {} if cell.settings["model"] == "cnn" else {"depth": 1}
    chosen = MODELS[cell.settings["model"]](x, 0, **cell.settings["model_args"], **shallow)
    default = getattr(tfqnn.models, cell.settings["model"])(x.shape[1:], seed=0, **shallow)
    np.testing.assert_allclose(np.log(chosen(x)), np.log(default(x)), atol=1e-4)


def test_names_are_checked():
    with pytest.raises(LookupError, match=r"no model named 'qnn'.*qnnn"):
        MODELS["qnn"]
    with pytest.raises(ValueError, match="already"):
        MODELS.add("qnnn", print)


def check_saved_model(path):
    with np.load(path.with_suffix(".npz")) as probes:
        inputs, outputs = probes["inputs"], probes["outputs"]
    np.testing.assert_allclose(keras.saving.load_model(path)(inputs), outputs, atol=1e-3)
    if path.with_suffix("").is_dir():
        exported = tf.saved_model.load(path.with_suffix(""))
        np.testing.assert_allclose(exported.serve(inputs), outputs, atol=1e-3)


@pytest.mark.parametrize("path", sorted(Workspace().saved_models.glob("*.keras")), ids=lambda path: path.name)
def test_a_published_model_gives_its_stored_outputs(path):
    check_saved_model(path)


def test_every_study_runs_and_is_reported_at_a_tiny_size(tmp_path):
    options = ["--quick", f"--results={tmp_path}"]
    assert cli.main(["run", "all", *options]) == 0
    assert cli.main(["report", *options]) == 0
    page = "".join(path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.md"))
    assert "not run" not in page
    for path in tmp_path.rglob("*.md"):
        assert all((path.parent / figure).exists() for figure in re.findall(r"\((\S+\.png)\)", path.read_text("utf-8")))
    for name, study in STUDIES.all().items():
        assert "| 1/1 |" in page.split(f"<!-- begin {name} -->")[1].split("<!-- end")[0]
        assert len(list(tmp_path.glob(f"figures/{name}-?.png"))) == len(study.plots)
    assert str(tmp_path) not in (tmp_path / "rows.jsonl").read_text() + page
    assert (tmp_path / "saved_models" / "wine_pqc").is_dir()
    for name in ("wine_pqc", "mnist_qfe"):
        check_saved_model(tmp_path / "saved_models" / f"{name}.keras")


def test_shifted_batches_are_moved_images_and_resume_alike():
    images = np.zeros((6, 5, 5, 1), "float32")
    images[:, 2, 2, 0] = labels = np.arange(1, 7)
    (planned,) = plan_stages({"seed": 0, "learning_rate": 1, "shift": 1, "stages": [stage(10, 3)]}, len(images))
    batches = list(planned.dataset((images, labels), 0).as_numpy_iterator())
    for (moved, moved_labels), (down, right) in zip(batches, planned.shifts.reshape(-1, 2), strict=True):
        assert moved[:, 2 + down, 2 + right, 0].tolist() == moved.sum((1, 2, 3)).tolist() == moved_labels.tolist()
    assert set(planned.shifts.ravel()) == {-1, 0, 1}
    np.testing.assert_array_equal(next(planned.dataset((images, labels), 4).as_numpy_iterator())[0], batches[8][0])
