"""A temperature and a bias per class, and the operating threshold."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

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
        centre = np.average(logits, axis=0, weights=cases.weight)
        # Scaled so that a binary task's log odds have unit variance.
        variance = 2 * np.average(((logits - centre) ** 2).sum(1), weights=cases.weight)
        spread = max(np.sqrt(variance / (cases.class_count - 1)), SMALLEST_SPREAD)
        standard = (logits - centre) / spread
        slope, *bias = _newton(standard, cases, fit_slope=True)
        if slope < SMALLEST_SLOPE:
            slope, *bias = _newton(standard, cases, fit_slope=False)
        return cls(temperature=spread / slope, bias=(bias - centre * slope / spread).tolist())

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        """N x C probabilities to N x C risks."""
        return np.exp(_log_softmax(_logits(probabilities) / self.temperature + self.bias))


def threshold_for(sensitivity: float, risks: np.ndarray, weight: np.ndarray) -> float:
    """The highest threshold expected to reach `sensitivity`, from the risks of positive cases.

    A new case falls below the k-th lowest of n with probability k / (n + 1), not (k - 1) / n.
    """
    order = np.argsort(risks)
    missed = np.cumsum(weight[order]) / (weight.sum() + weight[order])
    allowed = np.flatnonzero(missed <= 1 - sensitivity + 1e-9)
    return float(risks[order[allowed.max(initial=0)]])


def _logits(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(np.asarray(probabilities, dtype=float), SMALLEST_PROBABILITY))
    return logs - logs.mean(1, keepdims=True)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def _newton(logits: np.ndarray, cases: Cases, *, fit_slope: bool) -> np.ndarray:
    """The slope and C biases that minimise the penalised cross-entropy, which is convex."""
    weight, truth = cases.weight[:, None], np.eye(cases.class_count)[cases.label]
    penalty = np.array([SLOPE_PRIOR_SD, *[BIAS_PRIOR_SD] * cases.class_count]) ** -2
    free = slice(0 if fit_slope else 1, None)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = _log_softmax(point[0] * logits + point[1:])
        return penalty @ point**2 / 2 - (weight * truth * logs).sum(), np.exp(logs)

    point = np.array([SMALLEST_SLOPE, *np.zeros(cases.class_count)])
    cost, risks = evaluate(point)
    for _ in range(50):
        residual, mass = weight * (risks - truth), weight * risks
        gradient = penalty * point + [(residual * logits).sum(), *residual.sum(0)]
        centred = logits - (risks * logits).sum(1, keepdims=True)
        hessian = np.diag(penalty + [(mass * centred**2).sum(), *mass.sum(0)])
        hessian[0, 1:] = hessian[1:, 0] = (mass * centred).sum(0)
        hessian[1:, 1:] -= mass.T @ risks
        step = np.zeros_like(point)
        step[free] = np.linalg.solve(hessian[free, free], gradient[free])
        if gradient @ step < 1e-10 * (1 + cost):
            break
        while (attempt := evaluate(point - step))[0] > cost:
            step /= 2
        point, (cost, risks) = point - step, attempt
    return point
