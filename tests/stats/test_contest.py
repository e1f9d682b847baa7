import numpy as np
import pandas as pd
import pytest

from plica.stats.comparisons import compare_levels, gaps_to, importance, levels_of
from plica.stats.contest import Contest
from plica.stats.metrics import METRICS
from plica.stats.objective import Objective
from stats.tables import BINARY, table_of, trial_with

AUROC = Objective(("lesion",), "auroc")


def contest_of(aurocs, subjects=100, pruned=()):
    rng = np.random.default_rng(0)
    table = pd.concat(trial_with(a, subjects, rng, trial=f"t{k}") for k, a in enumerate(aurocs))
    table = table[~table.trial.isin(pruned) | (table.fold == 0)]
    return Contest(table, BINARY, set(table.trial) - set(pruned), {})


def headline(contest, objective=AUROC, winner=None):
    scorers = contest.scorers(winner or contest.winner(objective), objective)
    return scorers["lesion"].estimate(objective.metric)[objective.metric]


def test_the_correction_is_the_left_out_score_of_each_resamples_winner():
    contest = contest_of([0.5] * 20)
    cases = [model["lesion"][0] for model in contest.models.values()]
    counts, auroc = contest.resamples.counts.astype(float), METRICS["auroc"].compute
    picks = np.argmax([auroc(c, counts).round(12) for c in cases], axis=0)
    left_out = np.array([auroc(c, 1.0 * (counts == 0)) for c in cases])
    found = headline(contest)
    assert found["estimate"] == pytest.approx(left_out[picks, range(1000)].mean(), abs=0.005)
    assert found["low"] < 0.5 < found["high"]
    assert found["uncorrected"] - found["estimate"] > 0.05


def test_one_trial_needs_no_correction():
    found = headline(contest_of([0.8]))
    assert found["estimate"] == found["uncorrected"]


def test_a_loss_is_corrected_upward():
    found = headline(contest_of([0.7] * 10), Objective(("lesion",), "loss"))
    assert max(found["low"], found["uncorrected"]) < found["estimate"] < found["high"]


def test_a_winner_named_before_better_trials_finished_borrows_nothing_from_them():
    found = headline(contest_of([0.7, 0.7, 0.99]), winner="t0")
    assert found["estimate"] <= found["uncorrected"]
    assert found["high"] < 0.9


def test_an_unsearched_task_is_not_dragged_to_the_rivals_level():
    rng, classes = np.random.default_rng(0), BINARY | {"other": BINARY["lesion"]}
    first = pd.concat(trial_with(0.7, 200, rng, trial=f"t{k}") for k in range(10))
    winner = Contest(first, classes, set(first.trial), {}).winner(AUROC)
    second = [
        trial_with(0.95 if t == winner else 0.5, 200, rng, trial=t).assign(task="other")
        for t in first.trial.unique()
    ]
    contest = Contest(pd.concat([first, *second]), classes, set(first.trial), {})
    scorer = contest.scorers(winner, AUROC)["other"]
    assert scorer.rivals
    assert scorer.estimate("auroc")["auroc"]["estimate"] == pytest.approx(0.95, abs=0.04)


def test_a_flawless_score_on_few_subjects_keeps_a_wide_interval():
    labels = np.arange(20) % 2
    found = headline(Contest(table_of(labels, labels), BINARY, {"t0"}, {}))
    assert found["estimate"] == found["high"] == 1
    assert 0.7 < found["low"] < 0.85


def test_equal_trials_tie_and_poor_ones_do_not():
    contest = contest_of([0.85] * 15 + [0.5], subjects=200)
    gaps = gaps_to(contest.winner(AUROC), contest.standings(AUROC))
    assert [trial for trial, gap in gaps.items() if not gap["tie"]] == ["t15"]


def test_more_trials_give_a_level_no_advantage_and_pruned_levels_still_show():
    contest = contest_of([0.75] * 30 + [0.5], pruned=["t30"])
    names = {f"t{k}": "few" if k < 2 else "many" if k < 30 else "poor" for k in range(31)}
    standings = contest.standings(AUROC)
    first, second, last = compare_levels(standings, levels_of(names))
    many = first if first["level"] == "many" else second
    assert second["difference"]["tie"]
    assert many["estimate"] < standings.scores[standings.trials.index(many["best"])] - 0.03
    assert (last["level"], last["pruned"]) == ("poor", True)


def test_only_the_setting_that_moves_the_score_mattered():
    rng = np.random.default_rng(1)
    real, idle = rng.uniform(size=(2, 24))
    standings = contest_of(0.55 + 0.4 * real).standings(AUROC)
    settings = {
        name: levels_of(dict(zip(standings.trials, values.tolist(), strict=True)))
        for name, values in {"idle": idle, "real": real}.items()
    }
    assert [len(trials) for trials in settings["real"].values()] == [8, 8, 8]
    found = [(entry["setting"], entry["mattered"]) for entry in importance(standings, settings)]
    assert found == [("real", True), ("idle", False)]
