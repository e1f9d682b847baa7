import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from plica.errors import InputError
from plica.workflows.results import write_results
from report.generated_runs import HOSTILE, TWO_TASKS, GeneratedRun


def kinds(summary):
    return {caution["kind"] for caution in summary["cautions"]}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    run = GeneratedRun(tmp_path_factory.mktemp("run")).add_search()
    return run, write_results(run)


def test_the_summary_agrees_with_the_predictions(swept):
    run, summary = swept
    assert json.loads(run.summary_path.read_text(), parse_constant=pytest.fail) == summary
    assert [summary[key] for key in ("format", "method", "unit", "subjects", "level")] == [
        *(1, "bootstrap-corrected", "row", 60, 0.95)
    ]
    assert summary["trials"] == {"completed": 11, "pruned": 1, "failed": 1}
    scores = {
        trial: roc_auc_score(rows.label == "malignant", np.stack(rows.probabilities)[:, 1])
        for trial, rows in pd.read_parquet(run.predictions_path.path).groupby("trial")
    }
    auroc = summary["tasks"]["lesion"]["auroc"]
    assert summary["winner"]["trial"] == max(scores, key=scores.get)
    assert auroc["uncorrected"] == pytest.approx(max(scores.values()))
    assert auroc["low"] < auroc["estimate"] < auroc["uncorrected"]


def test_the_search_is_explained(swept):
    _, summary = swept
    assert "tie" in kinds(summary)
    assert [e["setting"] for e in summary["importance"] if e["mattered"]] == [
        "inputs.frame.backbone"
    ]
    better, worse = summary["comparisons"][0]["levels"]
    assert (better["level"], worse["difference"]["tie"]) == ("dinov2-small", False)
    assert summary["leaderboard"][-1]["reason"].startswith("No memory")


def test_only_the_cases_file_names_patients(swept):
    run, _ = swept
    for name in ("report.html", "summary.json", "metrics.csv", "leaderboard.csv"):
        assert "patient-0" not in (run.path / name).read_text()
    cases = pd.read_csv((run.path / "cases.csv").path)
    assert cases.subject.nunique() == 60
    assert not cases.correct.iloc[0]
    assert cases.correct.is_monotonic_increasing


def test_users_text_stays_text(tmp_path):
    run = GeneratedRun(tmp_path, classes=TWO_TASKS).add_search(3)
    run.update(
        findings=[{"kind": "shortcut", "message": HOSTILE}],
        audit={HOSTILE: [{HOSTILE: [8, 9]}, {"cosine": 0.9987}]},
    )
    write_results(run)
    page = run.report_path.read_text()
    assert "<img" not in page
    assert "&lt;img src=x" in page
    assert "<td>8, 9</td><td></td>" in page
    assert "<td></td><td>0.9987</td>" in page
    for name, column in (("cases.csv", "label"), ("metrics.csv", "class")):
        cells = set(pd.read_csv(tmp_path / name)[column])
        assert {"'=1+1", "良性"} <= cells
        assert "=1+1" not in cells


def test_tpe_is_provisional_until_the_locked_test_set_is_scored(tmp_path):
    run = GeneratedRun(tmp_path, subjects=100, locked=40, validation={"test": 0.4})
    run.add_trial("t0", 0.2)
    run.add_trial("t1", 3)
    before = write_results(run)
    assert (before["method"], before["provisional"]) == ("bootstrap-corrected", True)
    assert "provisional and still optimistic" in run.report_path.read_text()

    run.add_trial("t1", 3, unseen=0)
    run.update(winners={"": "t1"}, test_looks=2)
    after = write_results(run)
    assert (after["method"], after["provisional"], after["subjects"]) == ("locked-test", False, 40)
    lesion = after["tasks"]["lesion"]
    assert lesion["auroc"]["low"] < 0.5 < lesion["auroc"]["high"] < lesion["auroc"]["uncorrected"]
    assert {"test_looks", "chance"} <= kinds(after)
    assert lesion["per_fold"]["training_accuracy"]["mean"] == pytest.approx(0.9)


def test_a_space_that_is_searched_in_full_is_never_provisional(tmp_path):
    run = GeneratedRun(tmp_path, locked=20, validation={"test": 0.3}, training={})
    run.add_trial("t0", 3)
    assert not write_results(run)["provisional"]


def test_nested_validation_scores_the_outer_folds_once_it_has_them_all(tmp_path):
    run = GeneratedRun(tmp_path, validation={"outer_folds": 3})
    run.add_trial("t0", 4)
    for outer in range(3):
        assert write_results(run)["provisional"]
        run.add_trial("t0", 0, outer_fold=outer)
        run.add_trial("t1", 4, outer_fold=outer, unseen=0.7)
    summary = write_results(run)
    rows = pd.read_parquet(run.predictions_path.path).query("split == 'outer'")
    expected = roc_auc_score(rows.label == "malignant", np.stack(rows.probabilities)[:, 1])
    assert (summary["method"], summary["trials"]["completed"]) == ("nested", 1)
    assert summary["tasks"]["lesion"]["auroc"]["estimate"] == pytest.approx(expected)


def test_single_and_multi_task_are_compared_task_by_task(tmp_path):
    run = GeneratedRun(tmp_path, classes=TWO_TASKS, search={"winners": "per_task"})
    run.add_trial("t0", 1)
    run.add_trial("t1", 3, tasks=["lesion"])
    run.add_trial("t2", 0, tasks=["kind"])
    summary = write_results(run)
    assert summary["winner"]["trial"] == "t0"
    assert {t: w["trial"] for t, w in summary["task_winners"].items()} == {
        "lesion": "t1",
        "kind": "t0",
    }
    ahead = {c["task"]: c["levels"][0]["level"] for c in summary["comparisons"]}
    assert ahead == {"lesion": "alone", "kind": "with other tasks"}


def test_a_searched_loss_is_reported_as_a_loss(tmp_path):
    summary = write_results(GeneratedRun(tmp_path, search={"metric": "loss"}).add_search(2))
    best, other, _ = summary["leaderboard"]
    assert 0 < best["score"] < other["score"]
    assert 0 < other["gap"]["low"] < other["gap"]["high"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_undefined_scores_are_null(tmp_path):
    run = GeneratedRun(tmp_path, subjects=21, locked=1, validation={"test": 0.05})
    run.add_trial("t0", 1, unseen=1)
    summary = write_results(run)
    assert summary["tasks"]["lesion"]["auroc"]["estimate"] is None
    assert "one_class" in kinds(summary)


def test_a_shortcut_as_good_as_the_model_is_named(tmp_path):
    run = GeneratedRun(tmp_path)
    run.add_trial("t0", 0.3)
    baseline = list(run.probabilities(np.arange(120), "lesion", 2.5))
    run.write_cohort(run.cohort.assign(**{"baseline/lesion": [None, *baseline[1:]]}))
    summary = write_results(run)
    assert "baseline" in kinds(summary)
    assert summary["tasks"]["lesion"]["baseline"]["model_minus_baseline"]["high"] < 0


def test_a_run_without_a_completed_trial_says_so(tmp_path):
    with pytest.raises(InputError, match="no completed trial yet"):
        write_results(GeneratedRun(tmp_path))


def test_readers_are_compared_on_the_cases_that_they_answered(tmp_path):
    run = GeneratedRun(tmp_path / "run")
    run.add_trial("t0", 9)
    truth = run.cohort["label/lesion"]
    lines = [f"A,{row},{truth[row].upper()}" for row in range(40)]
    lines += [f"B,{row},malignant" for row in range(80)]
    (tmp_path / "readers.csv").write_text("\n".join(["Reader,row,lesion", *lines]))
    found = write_results(run, tmp_path / "readers.csv")["tasks"]["lesion"]["readers"]
    a, b = found["each"]["A"], found["each"]["B"]
    assert (a["cases"], a["accuracy_difference"]["tie"]) == (40, True)
    assert (b["cases"], b["accuracy_difference"]["tie"]) == (80, False)
    assert b["reader"]["specificity"]["estimate"] == pytest.approx(0)
    assert found["all"]["accuracy_difference"]["estimate"] == pytest.approx(0.25)
    assert "Mean of readers" in run.report_path.read_text()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("reader,row,lesion\nA,0,bening", "line 2: 'bening' is not a class.*'benign'"),
        ("reader,row,lesion\nA,999,benign", "line 2: row '999' is not in this run"),
        ("reader,row,lesion\nA,0,benign\nA,0,malignant", "line 3 repeats"),
        ("reader,patient,lesion\nA,patient-00001,benign", "has several cases"),
        ("reader,lesion\nA,benign", "which case was read"),
        ("reader,row\nA,0", "no column of answers"),
    ],
)
def test_mistakes_in_the_readers_table_are_named(swept, tmp_path, table, message):
    (tmp_path / "readers.csv").write_text(table)
    with pytest.raises(InputError, match=f"readers.csv: .*{message}"):
        write_results(swept[0], tmp_path / "readers.csv")


@pytest.mark.long
@pytest.mark.parametrize(("trials", "subjects"), [(1000, 300), (4, 50_000)])
def test_large_runs(tmp_path, trials, subjects):
    summary = write_results(GeneratedRun(tmp_path, subjects).add_search(trials))
    auroc = summary["tasks"]["lesion"]["auroc"]
    assert auroc["estimate"] == pytest.approx(0.964, abs=0.012)  # Phi(1.8), by construction
    assert len(summary["leaderboard"]) == trials + 1


@pytest.mark.parametrize(("target", "kind"), [(0.95, "low_specificity"), (0.2, "low_sensitivity")])
def test_a_served_label_that_misses_most_of_a_class_is_named(tmp_path, target, kind):
    tasks = {"lesion": {"column": "lesion", "sensitivity": target}}
    run = GeneratedRun(tmp_path, subjects=400, tasks=tasks)
    run.add_trial("t0", 0.4)
    assert {found for found in kinds(write_results(run)) if found.startswith("low_")} == {kind}
