import numpy as np
import pandas as pd
import pytest

from plica.stats.cases import read_repeats
from plica.stats.decoder import Decoder, cross_fit
from plica.stats.metrics import METRICS
from stats.tables import BINARY, risks_with, table_of, trial_with

NESTED = {"paralysis": ["no", "yes"], "side": ["none", "left", "right"]}


def decode(decoder, risks):
    calibrated, labels = decoder.decode({"lesion": np.column_stack([1 - risks, risks])})
    return calibrated["lesion"][:, 1], labels["lesion"]


def nine_to_one(size, rng):
    labels = (np.arange(size) % 10 == 0).astype(int)
    return risks_with(0.85, labels, rng.normal(size=size)), labels


def test_mean_served_risk_matches_the_prevalence_despite_class_weights():
    rng = np.random.default_rng(0)
    decoder = Decoder.fit(table_of(*nine_to_one(1000, rng)), BINARY, sensitivity={})
    decoder = Decoder.model_validate_json(decoder.model_dump_json())
    risks, _ = nine_to_one(20_000, rng)
    assert risks.mean() > 0.35
    assert decode(decoder, risks)[0].mean() == pytest.approx(0.1, abs=0.01)


def test_recovers_a_known_temperature_and_biases():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(6000, 3)) * 1.5
    truth = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    distorted = np.exp(3 * logits + [2, 0, -1])
    distorted /= distorted.sum(1, keepdims=True)
    table = table_of(distorted, labels, NESTED, task="side")
    calibration = Decoder.fit(table, NESTED, sensitivity={}).calibrations["side"]
    assert calibration.temperature == pytest.approx(3, rel=0.06)
    assert np.abs(calibration.apply(distorted) - truth).mean() < 0.01


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "risks", [[0, 1, 0, 1], [0.9, 0.1, 0.8, 0.2], [0.5] * 4], ids=["separable", "reversed", "flat"]
)
def test_tiny_cohorts_keep_the_ranking_and_claim_no_certainty(risks):
    decoder = Decoder.fit(table_of(risks, [0, 1, 0, 1]), BINARY, sensitivity={})
    served, _ = decode(decoder, np.linspace(0.05, 0.95, 10))
    assert (np.diff(served) > 0).all()
    assert 0.02 < served[0] < served[-1] < 0.98


def test_the_threshold_reaches_its_sensitivity_on_new_subjects():
    rng = np.random.default_rng(0)
    new = risks_with(0.8, np.ones(5000), rng.normal(size=5000))
    decoders = [
        Decoder.fit(trial_with(0.8, 38, rng), BINARY, sensitivity={"lesion": 0.9})
        for _ in range(100)
    ]
    reached = np.mean([decode(decoder, new)[1].mean() for decoder in decoders])
    assert reached == pytest.approx(0.9, abs=0.02)


def two_tasks(paralysis, side, rng):
    noise = {task: rng.dirichlet(np.ones(len(NESTED[task])), len(side)) for task in NESTED}
    labels = {"paralysis": paralysis, "side": side}
    tables = [
        table_of((3 * noise[t] + np.eye(len(NESTED[t]))[labels[t]]) / 4, labels[t], NESTED, task=t)
        for t in NESTED
    ]
    return pd.concat(tables), noise


def test_labels_never_contradict_and_a_threshold_keeps_its_verdict():
    rng = np.random.default_rng(0)
    side = np.arange(90) % 3
    table, noise = two_tasks((side > 0).astype(int), side, rng)
    for sensitivity in ({}, {"paralysis": 0.9}):
        decoder = Decoder.fit(table, NESTED, sensitivity=sensitivity)
        risks, labels = decoder.decode(noise)
        assert ((risks["side"].argmax(1) > 0) != risks["paralysis"].argmax(1)).any()
        assert ((labels["side"] > 0) == labels["paralysis"]).all()
    verdict = risks["paralysis"][:, 1] >= decoder.thresholds["paralysis"]
    assert (labels["paralysis"] == verdict).all()


@pytest.mark.parametrize(
    ("paralysis", "side"),
    [
        ([0, 1, 1] * 2, [0, 1, 2] * 2),
        ([0, 1, 1] * 30 + [1], [0, 1, 2] * 30 + [0]),
        ([0, 1, 1] * 30, [-1, 1, 2] * 30),
    ],
    ids=["too few", "one exception", "masked"],
)
def test_no_refinement_is_inferred_on_weak_evidence(paralysis, side):
    table, _ = two_tasks(np.array(paralysis), np.array(side), np.random.default_rng(0))
    assert Decoder.fit(table, NESTED, sensitivity={}).linked == []


def test_a_folds_own_labels_never_reach_its_decoder():
    table = trial_with(0.8, 100, np.random.default_rng(0))
    flipped = table.assign(label=table.label.where(table.fold != 0, "benign"))
    before, after = (
        cross_fit(read_repeats(t, BINARY), {"lesion": 0.9})["lesion"][0] for t in (table, flipped)
    )
    own = before.fold == 0
    assert np.array_equal(before.risks[own], after.risks[own])
    assert not np.allclose(before.risks[~own], after.risks[~own])


def test_a_holdout_is_cross_fitted_within_its_one_fold():
    table = table_of(*nine_to_one(400, np.random.default_rng(0)), fold=0)
    (cases,) = cross_fit(read_repeats(table, BINARY), {"lesion": 0.9})["lesion"]
    assert cases.risks[:, 1].mean() == pytest.approx(0.1, abs=0.01)
    assert METRICS["sensitivity"](cases) == pytest.approx(0.9, abs=0.06)
