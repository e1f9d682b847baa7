"""A temperature and a bias per class, and the operating threshold."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat
from scipy.special import log_softmax, softmax

from plica.stats.cases import Cases
from plica.stats.metrics import SMALLEST_PROBABILITY

# The slope is fitted on standardised logits. Its weak prior keeps it finite when the classes
# separate, and its floor keeps the ranking when the model is no better than chance.
SLOPE_PRIOR_SD = 2.5
SMALLEST_SLOPE = 0.05
SMALLEST_SPREAD = 0.1
# The biases are all but free, which is what makes the mean risk equal the prevalence.
BIAS_PRIOR_SD = 30.0


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    temperature: PositiveFloat
    bias: list[float]

    @classmethod
    def fit(cls, cases: Cases) -> Self:
        if len(np.unique(cases.label)) < 2:  # one class says nothing about the others
            return cls(temperature=1, bias=[0] * cases.class_count)
        logits = _logits(cases.probabilities)
        centre, spread = _centre_and_spread(logits, cases.weight)
        standard = (logits - centre)[None] / spread
        (slope,), bias = _newton(standard, cases, fit_slopes=True)
        if slope < SMALLEST_SLOPE:
            (slope,), bias = _newton(standard, cases, fit_slopes=False)
        return cls(temperature=spread / slope, bias=(bias - centre * slope / spread).tolist())

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        """N x C probabilities to N x C risks."""
        return softmax(_logits(probabilities) / self.temperature + self.bias, axis=1)


def threshold_for(sensitivity: float, risks: np.ndarray, weight: np.ndarray) -> float:
    """The highest threshold expected to reach `sensitivity`, from the risks of positive cases.

    A new case falls below the k-th lowest of n with probability k / (n + 1), not (k - 1) / n.
    """
    order = np.argsort(risks)
    missed = np.cumsum(weight[order]) / (weight.sum() + weight[order])
    allowed = np.flatnonzero(missed <= 1 - sensitivity + 1e-9)
    return float(risks[order[allowed.max(initial=0)]])


def stack(sources: Sequence[np.ndarray], cases: Cases, groups: np.ndarray) -> np.ndarray:
    """Combine N x C probabilities from several sources, each group by a fit on the other groups."""
    logits = [_logits(source) for source in sources]
    scales = [_centre_and_spread(values, cases.weight) for values in logits]
    standard = np.array([(x - mean) / sd for x, (mean, sd) in zip(logits, scales, strict=True)])
    combined = np.empty_like(logits[0])
    for group in np.unique(groups):
        own = groups == group
        slopes, bias = _newton(standard[:, ~own], cases.where(~own), fit_slopes=True)
        combined[own] = np.tensordot(slopes, standard[:, own], 1) + bias
    return softmax(combined, axis=1)


def _centre_and_spread(logits: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """Dividing by the spread gives a binary task's log odds unit variance."""
    centre = np.average(logits, axis=0, weights=weight)
    variance = 2 * np.average(((logits - centre) ** 2).sum(1), weights=weight)
    return centre, max(np.sqrt(variance / (len(centre) - 1)), SMALLEST_SPREAD)


def _logits(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(np.asarray(probabilities, dtype=float), SMALLEST_PROBABILITY))
    return logs - logs.mean(1, keepdims=True)


def _newton(logits: np.ndarray, cases: Cases, *, fit_slopes: bool) -> tuple[np.ndarray, np.ndarray]:
    """For K x N x C logits, the K slopes and C biases with the least penalised cross-entropy."""
    k, weight = len(logits), cases.weight[:, None]
    truth = np.eye(cases.class_count)[cases.label]
    penalty = np.repeat([SLOPE_PRIOR_SD, BIAS_PRIOR_SD], [k, cases.class_count]) ** -2
    free = slice(0 if fit_slopes else k, None)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.einsum("k,knc->nc", point[:k], logits) + point[k:], axis=1)
        return penalty @ point**2 / 2 - (weight * truth * logs).sum(), np.exp(logs)

    point = np.repeat([SMALLEST_SLOPE, 0], [k, cases.class_count])
    cost, risks = evaluate(point)
    for _ in range(50):
        residual, mass = weight * (risks - truth), weight * risks
        gradient = penalty * point + [*(residual * logits).sum((1, 2)), *residual.sum(0)]
        centred = logits - (risks * logits).sum(2, keepdims=True)
        hessian = np.diag(penalty)
        hessian[:k, :k] += np.einsum("knc,jnc->kj", mass * centred, centred)
        hessian[:k, k:] = (mass * centred).sum(1)
        hessian[k:, :k] = hessian[:k, k:].T
        hessian[k:, k:] += np.diag(mass.sum(0)) - mass.T @ risks
        step = np.zeros_like(point)
        step[free] = np.linalg.solve(hessian[free, free], gradient[free])
        if gradient @ step < 1e-10 * (1 + cost):
            break
        while (attempt := evaluate(point - step))[0] > cost:
            step /= 2
        point, (cost, risks) = point - step, attempt
    return point[:k], point[k:]
