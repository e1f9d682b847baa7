"""Curves and tables that describe one model. They are aggregates: no point is one patient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from plica.stats.cases import Cases, pool
from plica.stats.intervals import LEVEL
from plica.stats.metrics import METRICS

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
RISK_THRESHOLDS = np.arange(1, 50) / 50
SUBJECTS_PER_BIN = 10


def roc(repeats: Sequence[Cases]) -> list[float]:
    """A binary task's sensitivity at FALSE_POSITIVE_RATES. Empty without both classes."""
    curves = []
    for cases in repeats:
        rank = np.unique(-cases.probabilities[:, 1], return_inverse=True)[1]
        false, true = (
            np.append(0, np.bincount(rank, cases.weight * (cases.label == k)).cumsum())
            for k in (0, 1)
        )
        if false[-1] and true[-1]:
            curves.append(np.interp(FALSE_POSITIVE_RATES, false / false[-1], true / true[-1]))
    return np.mean(curves, axis=0).tolist() if curves else []


def calibration_curve(repeats: Sequence[Cases]) -> dict[str, Any]:
    """A binary task's served risk against its observed rate, in bins of equal weight."""
    cases = pool(repeats)
    risk, weight = cases.risks[:, 1], cases.weight
    count = int(np.clip(weight.sum() // SUBJECTS_PER_BIN, 1, 10))
    shares = np.arange(1, count) / count
    edges = np.quantile(risk, shares, weights=weight, method="inverted_cdf") if count > 1 else []
    bins = np.unique(np.searchsorted(edges, risk), return_inverse=True)[1]
    mass = np.bincount(bins, weight)
    return {
        "mean_risk": np.average(risk, weights=weight),
        "prevalence": np.average(cases.label, weights=weight),
        "risk": (np.bincount(bins, weight * risk) / mass).tolist(),
        "observed": (np.bincount(bins, weight * cases.label) / mass).tolist(),
    }


def net_benefit(repeats: Sequence[Cases]) -> dict[str, list[float]]:
    """True positives less weighted false positives per subject, acting from each risk upward."""
    cases = pool(repeats)
    share = cases.weight / cases.weight.sum()
    odds = RISK_THRESHOLDS / (1 - RISK_THRESHOLDS)
    gain = np.where(cases.label == 1, 1, -odds[:, None])
    acted = cases.risks[:, 1] >= RISK_THRESHOLDS[:, None]
    return {
        "threshold": RISK_THRESHOLDS.tolist(),
        "model": ((gain * acted) @ share).tolist(),
        "treat_all": (gain @ share).tolist(),
    }


def confusion(repeats: Sequence[Cases]) -> list[list[float]]:
    """Cases by true class (rows) and served label (columns), averaged over repeats."""
    cases = pool(repeats)
    counts = np.zeros((cases.class_count, cases.class_count))
    np.add.at(counts, (cases.label, cases.decision), 1 / len(repeats))
    return counts.tolist()


def per_fold(repeats: Sequence[Cases]) -> dict[str, dict[str, float]]:
    folds = [cases.where(cases.fold == k) for cases in repeats for k in np.unique(cases.fold)]
    return {
        name: over_folds([metric(fold) for fold in folds], metric.bounds)
        for name, metric in METRICS.items()
    }


def over_folds(values: Sequence[float], bounds: tuple[float, float]) -> dict[str, float]:
    """The mean, its Student interval and the maximum, as papers report them."""
    defined = np.array([value for value in values if not np.isnan(value)])
    count, reach = len(defined), np.nan
    if count > 1:
        reach = stdtrit(count - 1, (1 + LEVEL) / 2) * defined.std(ddof=1) / np.sqrt(count)
    mean, highest = (defined.mean(), defined.max()) if count else (np.nan, np.nan)
    low, high = np.clip([mean - reach, mean + reach], *bounds)
    return {"mean": mean, "low": low, "high": high, "max": highest, "folds": count}
