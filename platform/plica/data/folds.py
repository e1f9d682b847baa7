"""Divide subjects, never rows, into folds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plica.data.cohort import Cohort
from plica.data.labels import MASKED, label_key
from plica.data.table import to_numbers
from plica.errors import InputError, StudyError
from plica.study.load import StudyFile
from plica.study.schema import TestColumn, Validation

_MANY_VALUES = 10


@dataclass(frozen=True)
class Split:
    """Rows to train on and rows to score, as positions in the cohort."""

    train: np.ndarray
    scored: np.ndarray
    fold: int = 0
    repeat: int = 0


@dataclass(frozen=True)
class Splits:
    final: Split
    """All development rows, and the locked test set."""
    searches: dict[int | None, list[Split]]
    """The main search's folds under None, and under each outer fold its inner search's."""
    outer: list[Split]


def split_cohort(cohort: Cohort, table: pd.DataFrame, loaded: StudyFile) -> Splits:
    study = loaded.study
    files = [name for name, source in loaded.sources.items() if source.is_file]
    groups = inseparable_groups(cohort, files)
    strata = [*cohort.labels.values(), *(_levels(table[c]) for c in study.data.stratify)]
    splits = make_splits(groups, strata, study.validation, table)
    for split in (split for search in splits.searches.values() for split in search):
        for task, labels in cohort.labels.items():
            if len(set(labels[split.train]) - {MASKED}) < 2:
                raise StudyError(
                    f"tasks.{task}: without fold {split.fold} only one class is left to train "
                    "on. Each class needs at least two subjects."
                )
    return splits


def inseparable_groups(cohort: Cohort, inputs: list[str]) -> np.ndarray:
    """A number for each row, shared by one subject's rows and by subjects who share a file."""
    subject, names = pd.factorize(cohort.subjects, sort=True)
    digests = np.array([cell.digest for name in inputs for cell in cohort.cells[name]], str)
    owners = pd.Series(np.tile(subject, len(inputs))[digests != ""])
    ends = np.stack([owners, owners.groupby(digests[digests != ""]).transform("first")])
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(names), len(names)))
    return connected_components(graph, directed=False)[1][subject]


def make_splits(
    groups: np.ndarray, strata: list[np.ndarray], validation: Validation, table: pd.DataFrame
) -> Splits:
    """`strata` are integer columns to balance, the most important first."""
    dealer = _Dealer(groups, strata, validation.seed)
    everyone = np.arange(len(groups))
    test = validation.test
    if isinstance(test, TestColumn):
        locked = (table[test.column].map(label_key) == label_key(test.value)).to_numpy()
        _refuse_shared_subjects(groups, locked, table, test.column)
        if locked.all() or not locked.any():
            raise StudyError(
                f"validation.test: some rows, not all, must have {test.column} = {test.value!r}"
            )
        final = Split(everyone[~locked], everyone[locked])
    elif test is None:
        final = Split(everyone, everyone[:0])
    else:
        final = dealer.hold_out(everyone, test, "test", 0)

    def search(rows: np.ndarray) -> list[Split]:
        repeats = range(validation.repeats)
        if validation.column:
            given = _given_folds(groups[rows], table.iloc[rows], validation.column)
            return [split for repeat in repeats for split in _each_fold(rows, given, repeat)]
        if validation.holdout:
            share = validation.holdout * len(set(groups)) / len(set(groups[rows]))
            return [dealer.hold_out(rows, share, "holdout", repeat) for repeat in repeats]
        folds = validation.folds
        return [split for repeat in repeats for split in dealer.deal(rows, folds, "folds", repeat)]

    outer = []
    if validation.outer_folds:
        outer = dealer.deal(final.train, validation.outer_folds, "outer_folds", 0)
    searches = {None: search(final.train)} | {split.fold: search(split.train) for split in outer}
    return Splits(final, searches, outer)


class _Dealer:
    """Lines the groups up by stratum, at random within one, and deals them out like cards."""

    def __init__(self, groups: np.ndarray, strata: list[np.ndarray], seed: int) -> None:
        self.groups, self.seed = groups, seed
        self.strata = [_rarest_in_group(groups, levels) for levels in strata]

    def deal(self, rows: np.ndarray, folds: int, key: str, repeat: int) -> list[Split]:
        place, count, _ = self._line_up(rows, key, repeat)
        if count < folds:
            raise StudyError(f"validation.{key}: {folds} folds need as many subjects, not {count}")
        return _each_fold(rows, place % folds, repeat)

    def hold_out(self, rows: np.ndarray, share: float, key: str, repeat: int) -> Split:
        place, count, random = self._line_up(rows, key, repeat)
        held = round(share * count)
        if not 2 <= held <= count - 2:
            raise StudyError(
                f"validation.{key}: that share is {held} of {count} subjects. "
                "At least two must be on each side."
            )
        chosen = np.isin(place, ((np.arange(held) + random.random()) * count / held).astype(int))
        return Split(rows[~chosen], rows[chosen], 0, repeat)

    def _line_up(
        self, rows: np.ndarray, key: str, repeat: int
    ) -> tuple[np.ndarray, int, np.random.Generator]:
        random = np.random.default_rng([self.seed, repeat, *key.encode()])
        present, group_of_row = np.unique(self.groups[rows], return_inverse=True)
        keys = [random.random(len(present)), *(s[present] for s in reversed(self.strata))]
        return np.argsort(np.lexsort(keys))[group_of_row], len(present), random


def _each_fold(rows: np.ndarray, fold_of_row: np.ndarray, repeat: int) -> list[Split]:
    return [
        Split(rows[fold_of_row != fold], rows[fold_of_row == fold], fold, repeat)
        for fold in range(fold_of_row.max() + 1)
    ]


def _rarest_in_group(groups: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A group with several levels counts under its rarest, which most needs spreading."""
    pairs = pd.DataFrame({"group": groups, "level": levels}).drop_duplicates()
    pairs["rarity"] = pairs.groupby("level")["group"].transform("size")
    pairs.loc[pairs["level"] == MASKED, "rarity"] = len(groups) + 1
    return pairs.sort_values(["rarity", "level"]).groupby("group")["level"].first().to_numpy()


def _levels(cells: pd.Series) -> np.ndarray:
    """A column as integers: its values or, for a measure such as age, its quartiles."""
    numbers = to_numbers(cells)
    if numbers.nunique() > _MANY_VALUES:
        return pd.qcut(numbers, 4, labels=False, duplicates="drop").fillna(MASKED).to_numpy(int)
    return pd.factorize(cells.map(label_key), sort=True)[0]


def _given_folds(groups: np.ndarray, table: pd.DataFrame, column: str) -> np.ndarray:
    keys = table[column].map(label_key)
    if (keys == "").any():
        raise InputError(f"validation.column: {column} is empty on line {(keys == '').idxmax()}")
    names = sorted(set(keys), key=lambda key: (len(key), key))
    if len(names) < 2:
        raise InputError(f"validation.column: {column} must name at least two folds")
    folds = keys.map(names.index).to_numpy(int)
    _refuse_shared_subjects(groups, folds, table, column)
    return folds


def _refuse_shared_subjects(
    groups: np.ndarray, sides: np.ndarray, table: pd.DataFrame, column: str
) -> None:
    first = pd.Series(np.arange(len(groups))).groupby(groups).transform("first").to_numpy()
    if len(strays := np.flatnonzero(sides != sides[first])):
        one, other = table.index[first[strays[0]]], table.index[strays[0]]
        raise InputError(
            f"validation: lines {one} and {other} share a subject or a file, but differ in "
            f"{column}. A subject on both sides would inflate the score: move it to one."
        )
