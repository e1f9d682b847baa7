"""Every metric, computed for many weightings of the same cases at once.

A metric takes N labelled cases and N x D weights and returns D values, NaN where it is undefined.
A binary task is scored on its positive class, the last. With more classes, a metric of one class
against the rest is averaged over the classes that occur.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plica.stats.cases import Cases

SMALLEST_PROBABILITY = 1e-12


def _across_classes(subjects: np.ndarray) -> float:
    """Half the effective size of a mean over classes. For two classes, their harmonic mean."""
    present = subjects[subjects > 0]
    return len(present) ** 2 / (1 / present).sum() / 2


@dataclass(frozen=True)
class Metric:
    title: str
    compute: Callable[[Cases, np.ndarray], np.ndarray]
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0, 1)
    support: Callable[[np.ndarray], float] = _across_classes
    """From the subjects in each class, how many a flawless score rests on."""

    def __call__(self, cases: Cases) -> float:
        """The metric with each subject weighing the same."""
        return float(self.compute(cases, cases.weight[:, None])[0])


def ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    result = np.full(np.shape(numerator), otherwise)
    return np.divide(numerator, denominator, out=result, where=denominator > 1e-12)


def mean_of_defined(values: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """The mean along the first axis, skipping NaN without a warning."""
    return ratio(np.nansum(values, axis=0), np.sum(~np.isnan(values), axis=0))


def _running_total(weights: np.ndarray) -> np.ndarray:
    total = np.zeros((len(weights) + 1, weights.shape[1]))
    np.cumsum(weights, axis=0, out=total[1:])
    return total


def _binary_auroc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(scores)
    negatives = order[~positive[order]]
    below = _running_total(weights[negatives])
    beaten = below[np.searchsorted(scores[negatives], scores[positive], "left")]
    beaten += below[np.searchsorted(scores[negatives], scores[positive], "right")]
    own = weights[positive]
    return ratio(np.einsum("nd,nd->d", own, beaten), 2 * own.sum(0) * below[-1])


def _binary_average_precision(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    def at_or_above(among: np.ndarray) -> np.ndarray:
        reach = np.searchsorted(-scores[among], -scores[positive], "right")
        return _running_total(weights[among])[reach]

    order = np.argsort(-scores)
    precisions = ratio(at_or_above(order[positive[order]]), at_or_above(order), otherwise=0.0)
    own = weights[positive]
    return ratio(np.einsum("nd,nd->d", own, precisions), own.sum(0))


def _ranking(
    binary: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> Callable[[Cases, np.ndarray], np.ndarray]:
    def compute(cases: Cases, weights: np.ndarray) -> np.ndarray:
        scored = [1] if cases.class_count == 2 else range(cases.class_count)
        return mean_of_defined(
            [binary(cases.probabilities[:, k], cases.label == k, weights) for k in scored]
        )

    return compute


def _tally(cases: Cases, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class, the share of weight that is rightly called, is, and is called it: C x D."""
    each = np.arange(cases.class_count)[:, None]
    actual, called = cases.label == each, cases.decision == each
    sums = np.concatenate([actual & called, actual, called]).astype(float) @ weights
    right, truly, said = np.split(ratio(sums, weights.sum(0)), 3)
    return right, truly, said


def _positive_or_macro(per_class: np.ndarray) -> np.ndarray:
    return per_class[1] if len(per_class) == 2 else mean_of_defined(per_class)


def _accuracy(cases: Cases, weights: np.ndarray) -> np.ndarray:
    return _weighted_mean(cases.label == cases.decision, weights)


def _recalls(cases: Cases, weights: np.ndarray) -> np.ndarray:
    right, actual, _ = _tally(cases, weights)
    return ratio(right, actual)


def _specificity(cases: Cases, weights: np.ndarray) -> np.ndarray:
    right, actual, called = _tally(cases, weights)
    return _positive_or_macro(ratio(1 - actual - called + right, 1 - actual))


def _precision(cases: Cases, weights: np.ndarray) -> np.ndarray:
    right, actual, called = _tally(cases, weights)
    precisions = ratio(right, called)
    if cases.class_count > 2:  # never naming a class must not raise the average
        precisions[(called == 0) & (actual > 0)] = 0
    return _positive_or_macro(precisions)


def _f1s(cases: Cases, weights: np.ndarray) -> np.ndarray:
    right, actual, called = _tally(cases, weights)
    return ratio(2 * right, actual + called)


def _kappa(cases: Cases, weights: np.ndarray) -> np.ndarray:
    right, actual, called = _tally(cases, weights)
    chance = (actual * called).sum(0)
    return ratio(right.sum(0) - chance, 1 - chance)


def _mcc(cases: Cases, weights: np.ndarray) -> np.ndarray:
    right, actual, called = _tally(cases, weights)
    actual_spread, called_spread = 1 - (actual**2).sum(0), 1 - (called**2).sum(0)
    spread = np.sqrt(np.abs(actual_spread * called_spread)) * (called_spread > 1e-12)
    value = ratio(right.sum(0) - (actual * called).sum(0), spread, otherwise=0.0)
    return np.where(actual_spread > 1e-12, value, np.nan)


def _weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ratio(values.astype(float) @ weights, weights.sum(0))


def _brier(cases: Cases, weights: np.ndarray) -> np.ndarray:
    errors = (cases.risks - np.eye(cases.class_count)[cases.label]) ** 2
    return _weighted_mean(errors[:, 1] if cases.class_count == 2 else errors.sum(1), weights)


def _loss(cases: Cases, weights: np.ndarray) -> np.ndarray:
    of_truth = cases.probabilities[np.arange(len(cases)), cases.label]
    return _weighted_mean(-np.log(np.maximum(of_truth, SMALLEST_PROBABILITY)), weights)


def _positives(subjects: np.ndarray) -> float:
    return subjects[1] if len(subjects) == 2 else _across_classes(subjects)


def _negatives(subjects: np.ndarray) -> float:
    return subjects[0] if len(subjects) == 2 else subjects.sum()


METRICS = {
    "auroc": Metric("AUROC", _ranking(_binary_auroc)),
    "average_precision": Metric("Average precision", _ranking(_binary_average_precision)),
    "accuracy": Metric("Accuracy", _accuracy, support=np.sum),
    "balanced_accuracy": Metric("Balanced accuracy", lambda *a: mean_of_defined(_recalls(*a))),
    "sensitivity": Metric(
        "Sensitivity", lambda *a: _positive_or_macro(_recalls(*a)), support=_positives
    ),
    "specificity": Metric("Specificity", _specificity, support=_negatives),
    "precision": Metric("Precision", _precision),
    "f1": Metric("F1", lambda *a: _positive_or_macro(_f1s(*a))),
    "macro_f1": Metric("Macro F1", lambda *a: mean_of_defined(_f1s(*a))),
    "kappa": Metric("Cohen's kappa", _kappa, bounds=(-1, 1)),
    "mcc": Metric("MCC", _mcc, bounds=(-1, 1)),
    "brier": Metric("Brier score", _brier, higher_is_better=False, bounds=(0, np.inf)),
    "loss": Metric("Loss", _loss, higher_is_better=False, bounds=(0, np.inf)),
}
