import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from plica.data.folds import make_splits
from plica.study.schema import Validation


def cohort(subjects, seed):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(subjects), random.integers(1, 6, subjects)))
    label, sex = random.choice(3, subjects, p=[0.6, 0.3, 0.1]), random.integers(2, size=subjects)
    return groups, [label[groups], sex[groups]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    subjects=st.integers(20, 80),
    seed=st.integers(0, 99),
    folds=st.integers(2, 6),
    repeats=st.integers(1, 2),
    test=st.sampled_from([None, 0.2]),
    outer_folds=st.sampled_from([None, 3]),
)
def test_no_subject_is_on_two_sides_and_each_row_is_scored_once(subjects, seed, **scheme):
    groups, strata = cohort(subjects, seed)
    splits = make_splits(groups, strata, Validation(seed=seed, **scheme), pd.DataFrame())
    within = {None: splits.final.train} | {split.fold: split.train for split in splits.outer}
    for split in [splits.final, *splits.outer]:
        assert not set(groups[split.train]) & set(groups[split.scored])
    for split in splits.outer:
        assert sorted([*split.train, *split.scored]) == list(splits.final.train)
    for scope, search in splits.searches.items():
        scored = np.concatenate([split.scored for split in search])
        assert sorted(scored) == sorted([*within[scope]] * scheme["repeats"])
        for split in search:
            assert not set(groups[split.train]) & set(groups[split.scored])
            assert sorted([*split.train, *split.scored]) == list(within[scope])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(subjects=st.integers(10, 200), seed=st.integers(0, 99))
def test_each_class_and_each_sex_within_it_is_dealt_evenly(subjects, seed):
    groups, (label, sex) = cohort(subjects, seed)
    search = make_splits(groups, [label, sex], Validation(), pd.DataFrame()).searches[None]
    for stratum in (label, 2 * label + sex):
        for value in set(stratum):
            counts = [len(set(groups[s.scored[stratum[s.scored] == value]])) for s in search]
            assert max(counts) - min(counts) <= 1


def test_eight_one_one_with_repeats_keeps_one_test_set():
    groups, strata = cohort(100, 0)
    scheme = Validation(test=0.1, holdout=0.1, repeats=3)
    splits = make_splits(groups, strata, scheme, pd.DataFrame())
    assert len(set(groups[splits.final.scored])) == 10
    sizes = [(len(set(groups[s.train])), len(set(groups[s.scored]))) for s in splits.searches[None]]
    assert sizes == [(80, 10)] * 3
    assert len({tuple(split.scored) for split in splits.searches[None]}) == 3


def test_ready_made_folds_and_test_column_are_followed():
    table = pd.DataFrame({"fold": ["2", "10", "2", "10", ""], "set": ["", "", "", "", "Test"]})
    scheme = Validation(column="fold", test={"column": "set"})
    splits = make_splits(np.arange(5), [], scheme, table)
    assert splits.final.scored.tolist() == [4]
    assert [split.scored.tolist() for split in splits.searches[None]] == [[0, 2], [1, 3]]
