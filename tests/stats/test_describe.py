import numpy as np
import pandas as pd
import pytest
from scipy import stats

from plica.stats import curves
from plica.stats.calibration import Calibration
from plica.stats.cases import read_model
from plica.stats.decoder import Decoder
from plica.stats.describe import beyond_baseline, describe_fixed_model
from plica.stats.unseen import fixed_scorers
from stats.tables import BINARY, risks_with, table_of, trial_with

AS_IT_IS = Decoder(calibrations={"lesion": Calibration(temperature=1, bias=[0, 0])})


def test_curves_on_four_cases():
    repeats = read_model(table_of([0.1, 0.6, 0.4, 0.9], [0, 0, 1, 1]), BINARY)["lesion"]
    assert curves.confusion(repeats) == [[1, 1], [1, 1]]
    assert [curves.roc(repeats)[k] for k in (0, 49, 51, 100)] == [0.5, 0.5, 1, 1]
    benefit = pd.DataFrame(curves.net_benefit(repeats)).set_index("threshold").loc[0.2]
    assert benefit.tolist() == pytest.approx([2 / 4 - 1 / 4 * 0.25, 2 / 4 - 2 / 4 * 0.25])


def test_calibrated_risks_lie_on_the_diagonal():
    rng = np.random.default_rng(0)
    risks = rng.uniform(size=5000)
    repeats = read_model(table_of(risks, (rng.uniform(size=5000) < risks) * 1), BINARY)["lesion"]
    curve = curves.calibration_curve(repeats)
    assert curve["risk"] == pytest.approx(np.arange(0.05, 1, 0.1), abs=0.02)
    assert curve["observed"] == pytest.approx(curve["risk"], abs=0.06)


def test_the_folds_interval_is_students():
    values = [0.7, 0.8, 0.75, 0.9]
    found = curves.over_folds([*values, np.nan], bounds=(0, 1))
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    assert (found["low"], found["high"], found["max"]) == pytest.approx((*expected, 0.9))


def test_a_proportions_interval_is_jeffreys():
    risks = np.r_[np.full(36, 0.9), np.full(4, 0.1), np.full(60, 0.1)]
    table = table_of(risks, [1] * 40 + [0] * 60)
    found = describe_fixed_model(table, BINARY, AS_IT_IS)["lesion"]["sensitivity"]
    expected = stats.beta.interval(0.95, 36.5, 4.5)
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=0.01)


def test_subgroups_band_measurements_and_do_not_name_tiny_groups():
    rng = np.random.default_rng(0)
    labels, site = np.arange(300) % 2, np.repeat(["good", "poor", "Dr Who"], [150, 148, 2])
    noise = rng.normal(size=300)
    risks = np.where(
        site == "good", risks_with(0.95, labels, noise), risks_with(0.5, labels, noise)
    )
    groups = pd.DataFrame({"site": site, "age": (20 + np.arange(300) // 5).astype(str)})
    found = describe_fixed_model(table_of(risks, labels), BINARY, AS_IT_IS, groups)["lesion"]
    sites = {name: s["auroc"]["estimate"] for name, s in found["subgroups"]["site"].items()}
    assert sites == pytest.approx({"good": 0.95, "poor": 0.5}, abs=0.08)
    assert list(found["subgroups"]["age"]) == ["20 to 39", "40 to 59", "60 to 79"]


def test_averaging_a_subjects_rows_is_only_an_extra():
    number = np.arange(900) // 9
    risks = risks_with(0.65, number % 2, np.random.default_rng(0).normal(size=900))
    table = table_of(risks, number % 2, subject=number.astype(str), fold=0)
    found = describe_fixed_model(table, BINARY, AS_IT_IS)["lesion"]
    assert found["auroc"]["estimate"] == pytest.approx(0.65, abs=0.04)
    assert found["per_subject"]["auroc"]["estimate"] > 0.8


def test_a_model_that_only_reads_the_covariate_adds_nothing():
    rng = np.random.default_rng(0)
    covariate, independent = trial_with(0.8, 400, rng), trial_with(0.8, 400, rng)
    baseline = pd.DataFrame(covariate.probabilities.tolist())
    blurred = np.clip(baseline[1] + rng.normal(0, 0.05, 400), 0.01, 0.99)
    echo, new = (
        beyond_baseline(fixed_scorers(table, BINARY, AS_IT_IS)["lesion"], baseline)["added"]
        for table in (table_of(blurred, np.arange(400) % 2), independent)
    )
    assert echo["estimate"] == pytest.approx(0, abs=0.01)
    assert echo["low"] <= 0 < new["low"]
    assert new["estimate"] == pytest.approx(0.083, abs=0.035)  # 0.883 from two sources of 0.8
