"""Metrics with their intervals, for a fixed model or for the winner of a search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plica.stats.cases import Cases, pool
from plica.stats.intervals import Difference, Interval, difference, interval
from plica.stats.metrics import METRICS, Metric, mean_of_defined
from plica.stats.resampling import Resamples, score


class Estimate(Interval):
    uncorrected: float


@dataclass(frozen=True)
class Rival:
    """A trial that beat the winner on some resamples: its cases, and the numbers of those draws."""

    repeats: Sequence[Cases]
    draws: np.ndarray


@dataclass(frozen=True)
class Scorer:
    """One model's cases of one task. With `rivals`, scores are corrected for having picked it.

    For the searched metric the correction is BBC-CV (Tsamardinos et al. 2018): each resample's own
    winner is scored on the subjects that it left out. That falls short of this model's score for
    two reasons: the resample's winner was lucky, and it may be a worse trial. Any other metric is
    corrected by its own luck, scaled as the searched metric's is, because how the rivals do at
    something that they were not picked for says nothing about this model.
    """

    repeats: Sequence[Cases]
    resamples: Resamples
    rivals: Sequence[Rival] = ()
    optimism_per_luck: float = 1
    stretch: tuple[float, float] = (1, 1)
    """See `Standings.stretch`. It narrows only the interval of the `searched` metric."""
    searched: str | None = None

    @property
    def subjects(self) -> int:
        return len(set().union(*(cases.subject for cases in self.repeats)))

    def map(self, change: Callable[[Cases], Cases]) -> Self:
        """The same, after a change that is made to the rivals too, such as taking a subgroup."""

        def changed(repeats: Sequence[Cases]) -> list[Cases]:
            return [cases for cases in map(change, repeats) if len(cases)]

        rivals = [Rival(kept, r.draws) for r in self.rivals if (kept := changed(r.repeats))]
        return replace(self, repeats=changed(self.repeats), rivals=rivals, searched=None)

    def estimate(self, *names: str) -> dict[str, Estimate]:
        metrics = [METRICS[name] for name in names]
        subjects = pool(self.repeats).subjects_per_class()
        draws, optimism = self.resamples.score_many(self.repeats, metrics), self._optimism(metrics)
        estimates = {}
        for k, name in enumerate(names):
            observed = score(self.repeats, metrics[k])
            stretch = np.maximum(self.stretch, 0 if name == self.searched else 1)
            bounds = interval(metrics[k], observed, draws[k], subjects, optimism[k], stretch)
            estimates[name] = Estimate(**bounds, uncorrected=observed)
        return estimates

    def minus(self, other: Self, name: str) -> Difference:
        """The paired difference from another model of the same cases."""
        metric = METRICS[name]
        own, theirs = (score(s.repeats, metric) - s._optimism([metric])[0] for s in (self, other))
        drawn, against = (self.resamples.score(s.repeats, metric) for s in (self, other))
        return difference(float(own - theirs), (drawn - against) * max(*self.stretch, 1))

    def _optimism(self, metrics: Sequence[Metric]) -> np.ndarray:
        if not self.rivals:
            return np.zeros(len(metrics))
        missed = self.resamples.left_out()

        def shortfall(repeats: Sequence[Cases], draws: np.ndarray | slice) -> np.ndarray:
            whole = np.array([[score(repeats, metric)] for metric in metrics])
            return whole - missed.only(draws).score_many(repeats, metrics)

        # Taken from this model's own shortfall, which cancels the bias that F1 and average
        # precision have on small samples.
        luck = np.zeros((len(metrics), len(missed)))
        contested = np.concatenate([rival.draws for rival in self.rivals])
        luck[:, contested] = -shortfall(self.repeats, contested)
        for rival in self.rivals:
            luck[:, rival.draws] += shortfall(rival.repeats, rival.draws)
        optimism = self.optimism_per_luck * np.nan_to_num(mean_of_defined(luck.T))
        better = np.array([1 if metric.higher_is_better else -1 for metric in metrics])
        return better * np.maximum(better * optimism, 0)
