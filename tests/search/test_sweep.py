"""Whole sweeps, run in this process. tests/cluster repeats what depends on Ray."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import plica
from making import STILL, write_study
from plica.models.table import BUILT_IN
from plica.runs.folder import RunFolder
from plica.runs.lock import sole_writer
from plica.search import worker
from plica.search.proposals import Proposer
from plica.search.schedule import Schedule
from plica.training.learner import Learner

pytestmark = pytest.mark.slow
RATES = {"training.lr": {"loguniform": [1e-3, 1e-2]}, "search.trials": 2, "search.prune": False}


@pytest.fixture
def sweep(tmp_path, cohorts):
    def run(overrides=None, name="sulcus", manifest=None, out="run", **options):
        study = write_study(tmp_path, manifest or cohorts(name, 60), name, overrides)
        return plica.sweep(study, out=tmp_path / out, ray=False, **options)

    return run


@pytest.fixture
def trainings(monkeypatch):
    """The rows of every model that is trained."""
    seen, train = [], Learner.train
    monkeypatch.setattr(Learner, "train", lambda *a: seen.append(a[1]) or train(*a))
    return seen


def predictions(tmp_path, out="run"):
    return pd.read_parquet(tmp_path / out / "predictions.parquet")


def test_what_a_run_leaves(sweep, tmp_path, cohorts):
    summary = sweep(RATES)
    assert summary == json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["format"], summary["method"]) == (1, "bootstrap-corrected")
    assert summary["trials"] == {"completed": 2, "pruned": 0, "failed": 0}
    assert list(summary["winner"]["settings"]) == ["training.lr"]
    auroc = summary["tasks"]["diagnosis"]["auroc"]
    assert auroc["low"] < auroc["estimate"] < auroc["high"]
    manifest, table = pd.read_csv(cohorts("sulcus", 60)), predictions(tmp_path)
    kept = manifest.index[manifest["diagnosis"].isin(["healthy", "sulcus"])]
    assert sorted(table["row"]) == sorted([*kept] * 2)
    assert table["label"].tolist() == manifest["diagnosis"][table["row"]].tolist()
    assert table["subject"].tolist() == manifest["subject"][table["row"]].tolist()
    assert (table.groupby("subject")["fold"].nunique() == 1).all()
    stored = b"".join(f.read_bytes() for f in (tmp_path / "run/winner").rglob("*.json")).decode()
    assert not any(subject in stored for subject in manifest["subject"])
    assert json.loads((tmp_path / "run/winner/card.json").read_text())["tasks"]["diagnosis"]


def test_running_again_trains_nothing_and_more_trials_only_those(sweep, trainings, tmp_path):
    sweep(RATES)
    assert len(trainings) == 2 * 2 + 1
    sweep(RATES)
    assert len(trainings) == 5
    more = RATES | {"search.trials": 3, "search.refit": False}
    resumed = sweep(more)
    assert len(trainings) == 5 + 2
    assert resumed["tasks"] == sweep(more, out="fresh")["tasks"]
    assert not (tmp_path / "fresh/winner").exists()


def test_an_interrupted_sweep_resumes_at_the_next_fold(sweep, trainings, monkeypatch):
    whole = sweep(RATES, out="whole")
    write = RunFolder.write_fold
    trainings.clear()

    def fill_the_disk(*arguments):
        if len(trainings) == 4:
            raise OSError(28, "No space left on device")
        write(*arguments)

    monkeypatch.setattr(RunFolder, "write_fold", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        sweep(RATES)
    assert sweep(RATES)["tasks"] == whole["tasks"]
    assert len(trainings) == 4 + 1 + 1


def test_changed_settings_or_files_are_never_mixed_in(sweep, tmp_path, cohorts):
    data = shutil.copytree(cohorts("sulcus", 60).parent, tmp_path / "data")
    sweep()
    sweep(manifest=data / "manifest.csv")  # moved, but the same
    with pytest.raises(plica.InputError, match="different training"):
        sweep({"training.epochs": 3})
    with pytest.raises(plica.InputError, match="different folds"):
        sweep({"validation.seed": 1})
    table = pd.read_csv(data / "manifest.csv")
    first, *_, last = table["path"][table["diagnosis"] == "healthy"]
    (data / first).write_bytes((data / last).read_bytes() + b"\0")
    with pytest.raises(plica.InputError, match="different data"):
        sweep(manifest=data / "manifest.csv")


def test_a_folder_in_use_or_with_other_files_is_refused(sweep, tmp_path):
    with (
        sole_writer(RunFolder(tmp_path / "run").path),
        pytest.raises(plica.InputError, match="another"),
    ):
        sweep()
    with pytest.raises(plica.InputError, match="holds other files"):
        sweep(out=".")
    (tmp_path / "mine/cache").mkdir(parents=True)
    with pytest.raises(plica.InputError, match="holds other files"):
        sweep(out="mine")


def test_a_backbones_default_and_the_schemas_are_different_trials(sweep, trainings):
    implied = {key: value for key, value in STILL.items() if key != "size"}
    sweep({"inputs.frame": {"choice": [implied, implied | {"adapt": "frozen"}]}})
    assert len(trainings) == 2 * 2 + 1


def test_a_resumed_run_keeps_its_trials_settings_when_a_default_changes(
    sweep, trainings, tmp_path, monkeypatch
):
    sweep({"search.refit": False})
    monkeypatch.setitem(BUILT_IN["image"]["cnn_tiny"].defaults, "grey", True)
    sweep()
    assert len(trainings) == 2 + 1
    assert not plica.load(tmp_path / "run/winner").record.settings.inputs["frame"].grey


def test_a_hopeless_trial_stops_between_folds_and_optuna_is_told(sweep, monkeypatch, cohorts):
    told, tell, predict = [], Proposer.tell, Learner.predict

    def spy(self, number, *outcome):
        tell(self, number, *outcome)
        told.append(self.optuna.trials[-1].state.name)

    def backwards_if_mlp(self, network, rows):
        step = -1 if self.settings.model.head == "mlp" else 1
        return {task: p[:, ::step] for task, p in predict(self, network, rows).items()}

    monkeypatch.setattr(Proposer, "tell", spy)
    monkeypatch.setattr(Learner, "predict", backwards_if_mlp)
    space = {"model.head": {"choice": ["linear", "mlp"]}, "training.epochs": 8}
    summary = sweep(space | {"search.refit": False}, manifest=cohorts("sulcus", 110))
    assert summary["trials"] == {"completed": 1, "pruned": 1, "failed": 0}
    assert told == ["COMPLETE", "PRUNED"]


def test_a_spare_slot_starts_a_trial_and_only_then_helps_a_running_one(sweep, monkeypatch):
    dealt = []

    def on_two_slots(alone):
        schedule, running = Schedule(alone.plan, slots=2), []
        while not schedule.is_over:
            while len(running) < 2 and (job := schedule.next_job()):
                running.append(job)
                dealt.extend((job.trial.name, split.fold) for _, split in job.folds)
            if running:  # the first job outlasts all the others
                job = running.pop()
                schedule.finish(job, worker.Worker(schedule.plan).attempt(job))

    monkeypatch.setattr(worker, "run_in_process", on_two_slots)
    summary = sweep(RATES | {"validation.folds": 3, "search.refit": False})
    assert dealt == [("t00", 0), ("t01", 0), ("t01", 1), ("t01", 2), ("t00", 1), ("t00", 2)]
    assert summary["trials"]["completed"] == 2


def test_frozen_trials_may_train_for_longer(sweep, tmp_path):
    sweep({"inputs.frame.adapt": {"choice": ["frozen", "full"]}, "training.frozen_epochs": 5})
    run = RunFolder(tmp_path / "run")
    assert [len(run.read_fold(trial.folds[0].key).history) for trial in run.trials()] == [5, 2]


def test_a_diverging_trial_fails_alone_with_its_reason(sweep, tmp_path):
    summary = sweep({"training.lr": {"choice": [1e30, 1e-3]}})
    assert summary["trials"] == {"completed": 1, "pruned": 0, "failed": 1}
    assert "NaN" in (tmp_path / "run/report.html").read_text()


def test_when_the_first_trials_fail_alike_the_sweep_stops(sweep, tmp_path, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr(worker, "Learner", exhaust)
    with pytest.raises(plica.TrainingError, match="first 3 trials failed alike: out of memory"):
        sweep(RATES | {"search.trials": 50})
    assert len(RunFolder(tmp_path / "run").trials()) == 3


def test_single_and_multi_task_in_one_sweep_with_a_winner_for_each_task(sweep, tmp_path):
    options = [{"presence": 1}, {"side": 1}, {"presence": 1, "side": 3}]
    space = {"training.task_weights": {"choice": options}, "search.winners": "per_task"}
    summary = sweep(space | {"search.prune": False}, "paralysis")
    assert summary["winner"]["trial"] == "t02"  # the only one that has every task
    tasks = predictions(tmp_path).groupby("trial")["task"].unique().map(list).to_dict()
    assert tasks == {"t00": ["presence"], "t01": ["side"], "t02": ["presence", "side"]}
    trials = RunFolder(tmp_path / "run").trials()
    for task in ("presence", "side"):
        best = max(trials, key=lambda trial: trial.task_scores.get(task, 0))
        record = plica.load(tmp_path / f"run/winner-{task}").record
        assert record.name == f"paralysis-{task}"
        assert record.settings.weights == best.resolved["weights"]


def test_the_locked_test_set_is_untouched_until_final(sweep, trainings, tmp_path):
    locked = RATES | {"validation.test": 0.25}
    assert sweep(locked)["method"] == "bootstrap-corrected"
    run = RunFolder(tmp_path / "run")
    held = np.flatnonzero(run.cohort["locked"])
    assert len(held) and not any(np.isin(rows, held).any() for rows in trainings)
    assert not predictions(tmp_path)["row"].isin(run.cohort.index[held]).any()
    for _ in range(2):
        assert "test" in sweep(locked, final=True)["method"]
    assert (run.read().test_looks, len(trainings)) == (1, 5)
    assert sorted(predictions(tmp_path).query("split == 'test'")["row"]) == [
        *run.cohort.index[held]
    ]


def test_nested_validation_scores_each_subject_once_by_a_search_that_never_saw_it(sweep, tmp_path):
    assert "nested" in sweep(RATES | {"validation.outer_folds": 2})["method"]
    table = predictions(tmp_path)
    outer = table.query("split == 'outer'")
    assert sorted(outer["row"]) == sorted(set(table["row"]))
    for fold, scored in outer.groupby("outer_fold"):
        inner = table[(table["split"] == "validation") & (table["outer_fold"] == fold)]
        assert not set(inner["subject"]) & set(scored["subject"])


def test_video_voice_and_text_in_one_study_where_a_report_may_be_missing(sweep, tmp_path, cohorts):
    table = pd.read_csv(cohorts("paralysis", 8))
    voices = pd.read_csv(cohorts("dysphagia"))["path"][: len(table)]
    table["path"] = [str(cohorts("paralysis", 8).parent / path) for path in table["path"]]
    table["voice"] = [str(cohorts("dysphagia").parent / path) for path in voices]
    table["report"] = [
        "",
        *["声带 moves" if p == "normal" else "still" for p in table["presence"][1:]],
    ]
    table.to_csv(tmp_path / "mixed.csv", index=False)
    mixed = {
        "tasks": {"presence": {"column": "presence"}},
        "inputs.voice": {"kind": "audio", "column": "voice", "backbone": "mn_tiny", "window": 1},
        "inputs.report": {"kind": "text", "column": "report", "backbone": "llama_tiny"},
        "model.fusion": "project",
        "training.mixup": 0.3,
    }
    with pytest.raises(plica.InputError, match="line 2: report is empty"):
        sweep(mixed, "paralysis", tmp_path / "mixed.csv")
    sweep(mixed | {"inputs.report.modality_dropout": 0.3}, "paralysis", tmp_path / "mixed.csv")
    model, row = plica.load(tmp_path / "run/winner"), table.iloc[1]
    whole = model.predict(clip=row["path"], voice=row["voice"], report=row["report"])
    without = model.predict(clip=row["path"], voice=row["voice"])
    assert whole["tasks"].keys() == without["tasks"].keys() == {"presence"}
    with pytest.raises(plica.InputError, match="'voice' is missing"):
        model.predict(clip=row["path"], report="still")
