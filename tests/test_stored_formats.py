"""A run and a bundle as each released format wrote them, from generated data."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import plica
from plica.runs.bundle import Bundle
from plica.runs.folder import RunFolder
from plica.workflows.results import write_results
from processes import ROOT

pytestmark = pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/fixtures/format-*")), ids=lambda folder: folder.name
)


def test_a_run_gives_its_results_again(stored, tmp_path):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    now = write_results(RunFolder(run))
    then = json.loads((stored / "run/summary.json").read_text())
    assert (now["winner"]["trial"], now["trials"]) == (then["winner"]["trial"], then["trials"])
    assert now["tasks"]["diagnosis"]["auroc"] == pytest.approx(then["tasks"]["diagnosis"]["auroc"])
    tables = (pd.read_parquet(folder / "predictions.parquet") for folder in (run, stored / "run"))
    pd.testing.assert_frame_equal(*tables)


def test_a_bundle_gives_its_answer_again(stored):
    now = plica.load(stored / "run/winner").predict(stored / "generated.png")
    then = json.loads((stored / "answer.json").read_text())
    assert now["model"] == then["model"]
    now, then = (answer["tasks"]["diagnosis"] for answer in (now, then))
    assert now["label"] == then["label"]
    assert now["probabilities"] == pytest.approx(then["probabilities"], abs=1e-5)


def test_a_bundle_of_video_voice_and_text_gives_its_answer_again(stored):
    mixed = stored / "mixed"
    then = json.loads((mixed / "answer.json").read_text())
    files = {"clip": mixed / "generated.mp4", "voice": mixed / "generated.mp3"}
    now = plica.load(mixed / "winner").predict(report=then["report"], **files)
    for task, answer in then["tasks"].items():
        assert now["tasks"][task]["probabilities"] == pytest.approx(
            answer["probabilities"], abs=1e-3
        )


def test_processes_that_load_one_bundle_from_a_bucket_take_turns(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("PLICA_CACHE", str(tmp_path))
    remote = Bundle(stored / "run/winner").copy_to(f"memory://{stored.name}/winner")
    with ThreadPoolExecutor(8) as pool:
        [folder] = set(pool.map(lambda _: remote.on_this_machine(), range(8)))
    assert Bundle(folder).read() == remote.read()


def test_a_newer_format_is_refused(stored, tmp_path):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    for record in (run / "run.json", run / "winner/bundle.json"):
        record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 1000}))
    for opening in (RunFolder(run).read, lambda: plica.load(run / "winner")):
        with pytest.raises(plica.InputError, match="newer plica"):
            opening()
