import numpy as np
import pandas as pd
import pytest

from plica.stats.objective import Objective, is_hopeless, score_trial
from stats.tables import BINARY, table_of, trial_with

AUROC = Objective(("lesion",), "auroc")


def test_repeats_are_averaged_and_never_ensembled():
    labels = [0, 0, 1, 1]
    first = table_of([0.1, 0.6, 0.5, 0.9], labels)
    second = table_of([0.6, 0.1, 0.9, 0.5], labels, repeat=1)
    assert score_trial(pd.concat([first, second]), BINARY, AUROC) == pytest.approx(0.75)


def test_a_loss_is_negated_and_a_missing_task_has_no_score():
    table = table_of([0.5, 0.5], [0, 1])
    assert score_trial(table, BINARY, Objective(("lesion",), "loss")) == pytest.approx(-np.log(2))
    classes = BINARY | {"side": ["left", "right"]}
    assert score_trial(table, classes, Objective(("lesion", "side"), "auroc")) is None


def test_only_a_trial_far_behind_is_hopeless():
    rng = np.random.default_rng(0)
    leader, poor = trial_with(0.97, 300, rng), trial_with(0.5, 300, rng)
    assert is_hopeless(poor[poor.fold == 0], leader, BINARY, AUROC)
    assert not is_hopeless(leader[leader.fold == 0], poor, BINARY, AUROC)
    assert not is_hopeless(leader[leader.fold == 0], leader, BINARY, AUROC)
    assert not is_hopeless(poor[poor.fold == 0], leader[leader.fold == 1], BINARY, AUROC)


@pytest.mark.parametrize("split", ["test", "outer"])
def test_the_leaders_unseen_subjects_decide_nothing(split):
    rng = np.random.default_rng(0)
    own, unseen = trial_with(0.6, 300, rng), trial_with(0.99, 300, rng)
    unseen = unseen.assign(split=split, fold=0, subject="new " + unseen["subject"])
    leader = pd.concat([own, unseen.assign(case=unseen["subject"], row=unseen["row"] + 1000)])
    assert not is_hopeless(own[own.fold == 0], leader, BINARY, AUROC)


def test_a_handful_of_subjects_prunes_nothing():
    labels = np.arange(8) % 2
    right, wrong = table_of(labels, labels), table_of(1 - labels, labels)
    assert not is_hopeless(wrong, right, BINARY, AUROC)


def test_equal_trials_are_rarely_pruned():
    rng = np.random.default_rng(1)
    pairs = [(trial_with(0.75, 20, rng), trial_with(0.75, 20, rng)) for _ in range(100)]
    assert sum(is_hopeless(*pair, BINARY, AUROC) for pair in pairs) <= 4
