"""All trials of a search scored on the same resamples, and what picking the best of them costs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from plica.stats.cases import Cases, Model
from plica.stats.intervals import critical_value
from plica.stats.metrics import METRICS, mean_of_defined
from plica.stats.objective import Objective
from plica.stats.resampling import Resamples, score

OUTER_DRAWS = 500
INNER_DRAWS = 200


@dataclass(frozen=True)
class Standings:
    """T trials on D resamples. Higher is better, and NaN marks a trial that lacks a task.

    A pruned trial stands where the leader does, plus their difference on the folds that it has.
    """

    trials: list[str]
    completed: np.ndarray
    scores: np.ndarray
    drawn: np.ndarray
    """T x D, on the subjects of each resample."""
    left_out: np.ndarray
    """T x D, on the subjects that each resample missed."""

    @classmethod
    def of_task(
        cls,
        models: Mapping[str, Model],
        completed: Collection[str],
        task: str,
        metric: str,
        resamples: Resamples,
    ) -> Self:
        sign, missed, draws = Objective((task,), metric).sign, resamples.left_out(), len(resamples)

        def measure(repeats: Sequence[Cases]) -> np.ndarray:
            parts = [each.score(repeats, METRICS[metric]) for each in (resamples, missed)]
            return sign * np.concatenate([[score(repeats, METRICS[metric])], *parts])

        trials = list(models)
        done = np.array([trial in completed for trial in trials])
        rows = np.full((len(trials), 1 + 2 * draws), np.nan)
        for row, model in zip(rows, models.values(), strict=True):
            if task in model:
                row[:] = measure(model[task])

        leader = _lowest_if_undefined(np.where(done, rows[:, 0], np.nan)).argmax()
        shifts: dict[tuple[tuple[int, ...], ...], np.ndarray] = {}
        for index in np.flatnonzero(~done & ~np.isnan(rows[:, 0] + rows[leader, 0])):
            folds = tuple(tuple(np.unique(cases.fold)) for cases in models[trials[index]][task])
            if folds not in shifts:
                pairs = zip(models[trials[leader]][task], folds, strict=False)
                shared = [cases.where(np.isin(cases.fold, own)) for cases, own in pairs]
                shifts[folds] = rows[leader] - measure([cases for cases in shared if len(cases)])
            rows[index] += shifts[folds]
        return cls(trials, done, rows[:, 0], rows[:, 1 : 1 + draws], rows[:, 1 + draws :])

    @classmethod
    def mean(cls, tasks: Sequence[Self]) -> Self:
        return cls(
            tasks[0].trials,
            tasks[0].completed,
            np.mean([task.scores for task in tasks], axis=0),
            np.mean([task.drawn for task in tasks], axis=0),
            np.mean([task.left_out for task in tasks], axis=0),
        )

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.scores)

    @property
    def candidates(self) -> np.ndarray:
        """The indices of the trials that could have won."""
        return np.flatnonzero(self.completed & self.scored)

    def best(self, among: np.ndarray) -> int:
        return int(among[self.scores[among].round(12).argmax()])

    def picks(self, among: np.ndarray) -> np.ndarray:
        """The winner of each resample. A tie goes to the earlier trial, as it does in a search."""
        return among[_lowest_if_undefined(self.drawn[among]).round(12).argmax(0)]

    def optimism(self, among: np.ndarray) -> float:
        """How much the best of these trials owes to having been picked."""
        picked = self.left_out[self.picks(among), np.arange(self.drawn.shape[1])]
        return float(np.nan_to_num(mean_of_defined(self.left_out[self.best(among)] - picked)))

    def optimism_per_luck(self, among: np.ndarray) -> float:
        """The optimism, over the part of it that is not due to resamples picking a worse trial.

        A worse trial wins a resample only on luck that covers its deficit, so this is at most 2.
        """
        optimism = self.optimism(among)
        deficit = self.scores[self.best(among)] - self.scores[self.picks(among)].mean()
        return optimism / max(optimism - deficit, optimism / 2) if optimism > 0 else 1

    def stretch(self, among: np.ndarray) -> tuple[float, float]:
        """How far the corrected score's interval reaches toward worse and toward better scores.

        A fixed model's reaches 1. This reaches less where the trials are equally good, since the
        correction averages their luck, and more where it is in doubt which of them is best. A
        second level of bootstrap finds out: the search and its correction are replayed on trials
        whose true scores are known. Resamples pick worse than the cohort does, so the correction
        tends to overshoot, and the better side gets that much more.
        """
        scores = self.scores[among]
        noise, missed = (
            np.nan_to_num(values[among] - scores[:, None]) for values in (self.drawn, self.left_out)
        )
        # Observed scores lie further apart than true ones, by the noise that they do not share.
        unshared = noise.var(0).mean()
        kept = np.sqrt(max(0, 1 - unshared / scores.var())) if scores.var() > 0 else 0
        truth = kept * scores
        inner = np.arange(noise.shape[1])[-INNER_DRAWS:]
        errors, variances = [], (noise[:, :OUTER_DRAWS] ** 2).mean(1)
        inner_noise = noise[:, inner].T.copy()
        for luck in noise.T[:OUTER_DRAWS]:
            observed = truth + luck
            winner, picks = observed.argmax(), (observed + inner_noise).argmax(1)
            corrected = (observed[picks] + missed[picks, inner] - missed[winner, inner]).mean()
            error = corrected - truth[winner]
            errors.append((error, error**2, variances[winner]))
        bias, squared_error, variance = np.mean(errors, axis=0)
        if variance < 1e-12:
            return 1, 1
        reach = np.sqrt(squared_error / variance)
        return reach, reach + max(0, -bias) / np.sqrt(variance) / critical_value()


def _lowest_if_undefined(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), -np.inf, values)
