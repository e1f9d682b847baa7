"""Bootstrap resamples of subjects. Models scored on the same resamples can be compared in pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from plica.stats.cases import Cases
from plica.stats.metrics import Metric, mean_of_defined

FEWEST_DRAWS = 200
# Cases x draws. Large cohorts get fewer draws, and are weighted a block of draws at a time.
BUDGET = 4_000_000
BLOCK = 1_000_000


@dataclass(frozen=True)
class Resamples:
    subjects: pd.Index
    counts: np.ndarray
    """Subjects x draws: how often each subject was drawn."""

    @classmethod
    def draw(cls, cohort: Iterable[Cases], draws: int = 1000) -> Self:
        parts = [cases.subject for cases in cohort]
        subjects = pd.Index(sorted(set().union(*parts)), dtype=object)
        draws = min(draws, max(FEWEST_DRAWS, BUDGET // max(map(len, parts))))
        rng, size = np.random.default_rng(0), len(subjects)
        counts = np.empty((size, draws), np.uint8)
        step = max(1, BLOCK // size)
        for start in range(0, draws, step):
            width = min(step, draws - start)
            cells = rng.integers(size, size=(size, width)) * width + np.arange(width)
            block = np.bincount(cells.ravel(), minlength=size * width)
            counts[:, start : start + width] = block.reshape(size, width)
        return cls(subjects, counts)

    def __len__(self) -> int:
        return self.counts.shape[1]

    def only(self, draws: np.ndarray | slice) -> Self:
        return type(self)(self.subjects, self.counts[:, draws])

    def left_out(self) -> Self:
        """For each draw, the subjects that it missed."""
        return type(self)(self.subjects, self.counts == 0)

    def score(self, repeats: Sequence[Cases], metric: Metric) -> np.ndarray:
        """The metric on each draw, averaged over repeats."""
        return self.score_many(repeats, [metric])[0]

    def score_many(self, repeats: Sequence[Cases], metrics: Sequence[Metric]) -> np.ndarray:
        """Metrics x draws."""
        values = np.empty((len(repeats), len(metrics), len(self)))
        for cases, out in zip(repeats, values, strict=True):
            rows = self.subjects.get_indexer(pd.Index(cases.subject, dtype=object))
            step = max(1, BLOCK // len(cases))
            for start in range(0, len(self), step):
                block = slice(start, start + step)
                weights = self.counts[rows, block] * cases.weight[:, None]
                out[:, block] = [metric.compute(cases, weights) for metric in metrics]
        return mean_of_defined(values)


def score(repeats: Sequence[Cases], metric: Metric) -> float:
    """The metric on the cohort itself, averaged over repeats."""
    return float(mean_of_defined(np.array([metric(cases) for cases in repeats])))
