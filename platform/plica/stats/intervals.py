"""95% intervals from the spread of bootstrap draws."""

from statistics import NormalDist
from typing import TypedDict

import numpy as np
from scipy.special import betaincinv

from plica.stats.metrics import Metric

LEVEL = 0.95


class Interval(TypedDict):
    estimate: float
    low: float
    high: float


class Difference(Interval):
    tie: bool
    """Whether the interval holds 0."""


def critical_value(comparisons: int = 1) -> float:
    """How many standard errors keep all of `comparisons` intervals right at once (Bonferroni)."""
    return NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / comparisons)


def spread(draws: np.ndarray) -> float:
    defined = draws[~np.isnan(draws)]
    return float(defined.std()) if len(defined) else np.nan


def interval(
    metric: Metric,
    observed: float,
    draws: np.ndarray,
    subjects: np.ndarray,
    optimism: float,
    stretch: np.ndarray,
) -> Interval:
    """The interval around `observed - optimism`, given the count of `subjects` in each class.

    The draws say how many independent subjects the score is worth, and Jeffreys' interval for that
    size follows. Unlike percentiles it leans away from the bounds, and a flawless score on a few
    subjects does not get an interval of no width. `stretch` scales the worse and the better side.
    """
    lowest, highest = metric.bounds
    estimate = float(np.clip(observed - optimism, lowest, highest))
    error = spread(draws) * (stretch if metric.higher_is_better else stretch[::-1])
    if np.isnan(estimate + error.sum()):
        return Interval(estimate=estimate, low=np.nan, high=np.nan)
    if np.isinf(highest):
        below, above = np.exp(critical_value() * error / max(observed, 1e-12))
        return Interval(estimate=estimate, low=estimate / below, high=estimate * above)

    width = highest - lowest
    seen, share = (observed - lowest) / width, (estimate - lowest) / width
    # Next to a bound both variances vanish, so the size is drawn toward the count of subjects.
    count = max(metric.support(subjects), 1)
    doubt = 0.25 / count
    size = (seen * (1 - seen) + doubt) / ((error / width) ** 2 + doubt / count)
    tails = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    low, high = lowest + width * betaincinv(size * share + 0.5, size * (1 - share) + 0.5, tails)
    return Interval(estimate=estimate, low=min(low, estimate), high=max(high, estimate))


def difference(estimate: float, draws: np.ndarray, comparisons: int = 1) -> Difference:
    """A paired difference, from its value on each resample."""
    reach = critical_value(comparisons) * spread(draws)
    tie = not abs(estimate) > reach + 1e-9
    return Difference(estimate=estimate, low=estimate - reach, high=estimate + reach, tie=tie)
