"""A task's labels as the audit may see them: those of the development rows alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from plica.data.cohort import Cohort
from plica.data.folds import Splits, make_splits
from plica.data.labels import MASKED
from plica.study.schema import Validation

FOLDS = 5


@dataclass(frozen=True)
class Target:
    task: str
    classes: list[str]
    rows: np.ndarray
    """Positions in the cohort of the N labelled development rows."""
    labels: np.ndarray
    subjects: np.ndarray
    """N numbers, like `labels`."""
    fold_of: np.ndarray
    """For every row of the cohort, its subject's fold, or -1 in the locked test set."""

    @cached_property
    def weights(self) -> np.ndarray:
        """N weights that sum to 1 within each subject."""
        return 1 / np.bincount(self.subjects)[self.subjects]

    @cached_property
    def people(self) -> np.ndarray:
        """For each of the N rows, a number shared by the rows of one subject and class."""
        return pd.factorize(self.subjects * len(self.classes) + self.labels)[0]

    @cached_property
    def firsts(self) -> np.ndarray:
        """Of the N rows, the first of each of `people`."""
        return np.unique(self.people, return_index=True)[1]

    @cached_property
    def counts(self) -> np.ndarray:
        """The subjects in each class."""
        return np.bincount(self.labels[self.firsts], minlength=len(self.classes))


def development_targets(cohort: Cohort, splits: Splits, seed: int) -> list[Target]:
    """In folds of the audit's own, because a study's holdout scores only some subjects."""
    rows = splits.final.train
    subjects = pd.factorize(cohort.subjects[rows], sort=True)[0]
    validation = Validation(folds=min(FOLDS, subjects.max() + 1), seed=seed)
    targets = []
    for task, classes in cohort.classes.items():
        labels = cohort.labels[task][rows]
        fold_of = np.full(len(cohort.rows), -1)
        for split in make_splits(subjects, [labels], validation, pd.DataFrame()).searches[None]:
            fold_of[rows[split.scored]] = split.fold
        known = labels != MASKED
        targets.append(Target(task, classes, rows[known], labels[known], subjects[known], fold_of))
    return targets
