"""The manual's example of a user's backbone. tests/cluster submits it as a job."""

import numpy as np
import pandas as pd
import pytest

import plica
from making import tiny_bundle, write_example_backbone, write_study
from plica.training.learner import Learner


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.delenv("PLICA_TRUST_CODE", raising=False)
    return {"inputs": write_example_backbone(tmp_path), "inputs.frame.size": 32}


def test_a_file_travels_in_the_bundle_and_runs_only_when_trusted(
    own, tmp_path, cohorts, monkeypatch
):
    study = write_study(tmp_path, cohorts("sulcus"), overrides=own | {"validation.test": 0.25})
    plica.sweep(study, out=tmp_path / "run", ray=False, final=True)
    (tmp_path / "small.py").unlink()
    with pytest.raises(plica.InputError, match="set PLICA_TRUST_CODE=1"):
        plica.load(tmp_path / "run/winner")
    monkeypatch.setenv("PLICA_TRUST_CODE", "1")
    model = plica.load(tmp_path / "run/winner")
    assert model.record.feature_shapes == [[32]]
    assert model.predict(next(cohorts("sulcus").parent.rglob("*.jpg")))["tasks"]["diagnosis"]


def test_a_module_must_be_installed_and_trusted(own, tmp_path, cohorts, monkeypatch):
    own["inputs.frame.backbone"] = "small:small"
    with pytest.raises(plica.StudyError, match="no module 'small' is installed"):
        tiny_bundle(tmp_path, cohorts("sulcus"), overrides=own)
    monkeypatch.syspath_prepend(tmp_path)
    bundle = tiny_bundle(tmp_path, cohorts("sulcus"), overrides=own)
    with pytest.raises(plica.InputError, match="small:small"):
        plica.load(bundle)


def test_edited_code_is_neither_resumed_nor_read_from_the_cache(own, tmp_path, cohorts):
    frozen = {"inputs.frame.adapt": "frozen", "search.refit": False}
    study = write_study(tmp_path, cohorts("sulcus"), overrides=own | frozen)
    plica.sweep(study, out=tmp_path / "first", ray=False)
    file = tmp_path / "small.py"
    file.write_text(file.read_text().replace("AdaptiveMaxPool2d", "AdaptiveAvgPool2d"))
    with pytest.raises(plica.InputError, match="different backbone files"):
        plica.sweep(study, out=tmp_path / "first", ray=False)
    plica.sweep(study, out=tmp_path / "second", ray=False)
    tables = [
        pd.read_parquet(tmp_path / run / "predictions.parquet") for run in ("first", "second")
    ]
    assert not np.allclose(*(np.stack(table["probabilities"]) for table in tables))


@pytest.mark.parametrize(
    ("backbone", "message"),
    [("gone.py:small", "gone.py does not exist"), ("small.py:large", "has no function 'large'")],
)
def test_a_wrong_name_is_reported(own, tmp_path, cohorts, backbone, message):
    with pytest.raises(plica.PlicaError, match=message):
        tiny_bundle(
            tmp_path, cohorts("sulcus"), overrides=own | {"inputs.frame.backbone": backbone}
        )


def test_code_that_is_edited_during_a_sweep_gives_no_result(own, tmp_path, cohorts, monkeypatch):
    file, train = tmp_path / "small.py", Learner.train
    edited = file.read_text().replace("AdaptiveMaxPool2d", "AdaptiveAvgPool2d")
    monkeypatch.setattr(Learner, "train", lambda *a: file.write_text(edited) and train(*a))
    with pytest.raises(plica.TrainingError, match="code changed during the sweep"):
        tiny_bundle(tmp_path, cohorts("sulcus"), overrides=own)
    assert not (tmp_path / "run/folds").exists()


def test_an_error_in_the_code_names_the_backbone(own, tmp_path, cohorts):
    (tmp_path / "small.py").write_text("def small(spec, assets, **options):\n    open('gone.pt')")
    with pytest.raises(plica.TrainingError, match="small' raised FileNotFoundError"):
        tiny_bundle(tmp_path, cohorts("sulcus"), overrides=own)
