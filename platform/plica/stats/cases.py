"""From rows of the predictions table to cases, the unit that is served and scored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

Classes = Mapping[str, Sequence[str]]
MASKED = -1


@dataclass(frozen=True)
class Cases:
    """One task's N cases, as one model predicted them in one repeat."""

    row: np.ndarray
    """The manifest row of each case, or one of its rows."""
    subject: np.ndarray
    fold: np.ndarray
    label: np.ndarray
    """N class indices, or MASKED."""
    probabilities: np.ndarray
    """N x C, as the network gave them."""
    risks: np.ndarray
    """N x C, as they are served. The same as `probabilities` until a decoder has been applied."""
    decision: np.ndarray
    """N class indices: the served label."""

    def __len__(self) -> int:
        return len(self.label)

    @property
    def class_count(self) -> int:
        return self.probabilities.shape[1]

    @cached_property
    def weight(self) -> np.ndarray:
        """N weights that sum to 1 within each subject."""
        codes = pd.factorize(self.subject)[0]
        return 1 / np.bincount(codes)[codes]

    def subjects_per_class(self) -> np.ndarray:
        return np.array([len(set(self.subject[self.label == k])) for k in range(self.class_count)])

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[keep] for field in fields(self)))

    def labelled(self) -> Self:
        return self.where(self.label != MASKED)

    def with_probabilities(self, values: np.ndarray) -> Self:
        return replace(self, probabilities=values, risks=values, decision=values.argmax(1))

    def against_rest(self, positive: int) -> Self:
        """The binary task of telling one class from all the others."""

        def two_columns(values: np.ndarray) -> np.ndarray:
            return np.column_stack([1 - values[:, positive], values[:, positive]])

        return replace(
            self,
            label=(self.label == positive).astype(int),
            probabilities=two_columns(self.probabilities),
            risks=two_columns(self.risks),
            decision=(self.decision == positive).astype(int),
        )


Repeat = dict[str, Cases]
"""Every task of one repeat, over the same cases in the same order, masked ones included."""

Model = dict[str, list[Cases]]
"""For each task, the labelled cases of each repeat."""


def pool(parts: Iterable[Cases]) -> Cases:
    columns = [[getattr(part, field.name) for field in fields(Cases)] for part in parts]
    return Cases(*(np.concatenate(column) for column in zip(*columns, strict=True)))


def read_repeats(table: pd.DataFrame, classes: Classes) -> list[Repeat]:
    """Average one model's rows into cases."""
    repeat = table["repeat"].to_numpy()
    return [_read_repeat(table[repeat == number], classes) for number in np.unique(repeat)]


def as_model(repeats: Sequence[Repeat]) -> Model:
    model: Model = {}
    for repeat in repeats:
        for task, cases in repeat.items():
            if len(labelled := cases.labelled()):
                model.setdefault(task, []).append(labelled)
    return model


def read_model(table: pd.DataFrame, classes: Classes) -> Model:
    """One model's cases with no decoder: uncalibrated, and labelled by the most probable class."""
    return as_model(read_repeats(table, classes))


def _read_repeat(table: pd.DataFrame, classes: Classes) -> Repeat:
    subject_codes, subjects = pd.factorize(table["subject"], sort=True)
    case_codes, names = pd.factorize(table["case"])
    _, first, position = np.unique(
        subject_codes * len(names) + case_codes, return_index=True, return_inverse=True
    )
    subject = np.asarray(subjects, dtype=object)[subject_codes[first]]
    row, fold = table["row"].to_numpy()[first], table["fold"].to_numpy()[first]
    task_codes, tasks = pd.factorize(table["task"])
    label_codes, labels = pd.factorize(table["label"])
    row_probabilities = table["probabilities"].to_numpy()

    repeat = {}
    for task in (task for task in classes if task in tasks):
        rows = task_codes == tasks.get_loc(task)
        index = {name: k for k, name in enumerate(classes[task])}
        # A null label has the code -1, which reads the last entry.
        to_class = np.array([*(index.get(name, MASKED) for name in labels), MASKED])
        label = np.full(len(first), MASKED)
        np.maximum.at(label, position[rows], to_class[label_codes[rows]])
        values = np.array(row_probabilities[rows].tolist(), dtype=float)
        sums = [np.bincount(position[rows], column, len(first)) for column in values.T]
        counts = np.bincount(position[rows], minlength=len(first))
        mean = np.column_stack(sums) / np.maximum(counts, 1)[:, None]
        repeat[task] = Cases(row, subject, fold, label, mean, mean, mean.argmax(1))
    return repeat
