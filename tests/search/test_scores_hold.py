"""Whole sweeps on cohorts where the right answer is known."""

import numpy as np
import pandas as pd
import pytest

import plica
from making import STILL, tiny_bundle, write_study
from plica.synthetic import generate

pytestmark = [pytest.mark.slow, pytest.mark.long]


def read(manifest):
    table = pd.read_csv(manifest)
    return table.assign(path=f"{manifest.parent}/" + table["path"])


def test_labels_shuffled_between_real_subjects_score_at_chance(shared, tmp_path):
    table = read(shared / "data/ce-nbi-subset/manifest.csv")
    labels = table.groupby("subject")["label"].first()
    labels[:] = np.random.default_rng(0).permutation(labels)
    table[["path", "subject"]].join(labels, "subject").to_csv(tmp_path / "table.csv", index=False)
    space = {
        "data.where": {},
        "inputs.frame": STILL | {"backbone": "timm/resnet18.a1_in1k", "size": 128},
        "tasks.diagnosis.column": "label",
        "model.head": {"choice": ["linear", "mlp"]},
        "training": {"epochs": {"int": [1, 10]}, "lr": {"loguniform": [1e-5, 1e-2]}},
        "validation.folds": 5,
        "search": {"trials": 16, "refit": False},
    }
    study = write_study(tmp_path, tmp_path / "table.csv", overrides=space)
    auroc = plica.sweep(study, out=tmp_path / "run", ray=False)["tasks"]["diagnosis"]["auroc"]
    print(auroc)
    assert auroc["low"] < 0.5 < auroc["high"]


def test_on_a_nine_to_one_cohort_new_subjects_mean_risk_is_the_prevalence(tmp_path):
    def one_in_ten(seed):
        table = read(generate("carcinoma", tmp_path / str(seed), subjects=540, seed=seed))
        first = table.drop_duplicates("subject")
        others, ill = (first[first["diagnosis"] == label] for label in ("dysplasia", "carcinoma"))
        return pd.concat([others, ill[: len(others) // 9]])

    one_in_ten(0).to_csv(tmp_path / "table.csv", index=False)
    overrides = {"model.inputs": ["frame"], "validation.folds": 5, "training.epochs": 5}
    model = plica.load(tiny_bundle(tmp_path, tmp_path / "table.csv", "carcinoma", overrides))
    cases = [model.reader.read({"frame": path}) for path in one_in_ten(1)["path"]]
    answers = model.answers(cases)
    served = np.mean([a["tasks"]["diagnosis"]["probabilities"]["carcinoma"] for a in answers])
    uncalibrated = model.probabilities(cases)["diagnosis"][:, 1].mean()
    print(f"mean risk {served:.3f}, before calibration {uncalibrated:.3f}")
    assert served == pytest.approx(0.1, abs=0.03)
    assert uncalibrated > 0.2  # so it is calibration that undoes the class weights
