"""From a network's probabilities to the risks and labels that are served."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from plica.stats.calibration import Calibration, threshold_for
from plica.stats.cases import Cases, Classes, Model, Repeat, as_model, pool, read_repeats
from plica.stats.hierarchy import LinkedTasks, find_linked_tasks
from plica.stats.metrics import SMALLEST_PROBABILITY

MOST_CROSS_FITS = 10
# Outweighs any sum of log risks, so that linked tasks give way to a threshold's verdict.
OVERRULE = 1e4


class Decoder(BaseModel):
    """Fitted on out-of-fold predictions. It travels in the bundle and holds no patient data."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    calibrations: dict[str, Calibration]
    thresholds: dict[str, float] = {}
    """The risk from which a binary task is called positive. Without one, the likeliest class."""
    linked: list[LinkedTasks] = []

    @classmethod
    def fit(
        cls, table: pd.DataFrame, classes: Classes, *, sensitivity: Mapping[str, float]
    ) -> Self:
        """Fit on one trial's predictions. `sensitivity` holds the targets of binary tasks."""
        return cls.fit_cases(read_repeats(table, classes), sensitivity)

    @classmethod
    def fit_cases(cls, repeats: Sequence[Repeat], sensitivity: Mapping[str, float]) -> Self:
        tasks = {task: pool(repeat[task] for repeat in repeats) for task in repeats[0]}
        calibrations, thresholds = {}, {}
        for task, pooled in tasks.items():
            cases = pooled.labelled()
            calibrations[task] = Calibration.fit(cases)
            if task in sensitivity and (positive := cases.label == 1).any():
                risks = calibrations[task].apply(cases.probabilities[positive])[:, 1]
                thresholds[task] = threshold_for(sensitivity[task], risks, cases.weight[positive])
        linked = find_linked_tasks(tasks)
        return cls(calibrations=calibrations, thresholds=thresholds, linked=linked)

    def decode(
        self, probabilities: Mapping[str, np.ndarray]
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """For each task, N x C probabilities to N x C calibrated risks and N class indices."""
        risks = {task: self.calibrations[task].apply(p) for task, p in probabilities.items()}
        merits = {task: self._merit(task, risk) for task, risk in risks.items()}
        labels = {task: merit.argmax(1) for task, merit in merits.items()}
        for group in self.linked:
            columns = zip(group.tasks, np.array(group.combinations).T, strict=True)
            options = {task: column for task, column in columns if task in merits}
            if options:
                best = np.sum([merits[t][:, k] for t, k in options.items()], axis=0).argmax(1)
                labels |= {task: column[best] for task, column in options.items()}
        return risks, labels

    def apply(self, repeat: Repeat) -> Repeat:
        risks, labels = self.decode({task: cases.probabilities for task, cases in repeat.items()})
        return {
            task: replace(cases, risks=risks[task], decision=labels[task])
            for task, cases in repeat.items()
        }

    def _merit(self, task: str, risks: np.ndarray) -> np.ndarray:
        merit = np.log(np.maximum(risks, SMALLEST_PROBABILITY))
        if task in self.thresholds:
            # Where two thresholds disagree, the positive call wins: sensitivity is the promise.
            merit[:, 1] += np.where(risks[:, 1] >= self.thresholds[task], 2 * OVERRULE, -OVERRULE)
        return merit


def cross_fit(repeats: Sequence[Repeat], sensitivity: Mapping[str, float]) -> Model:
    """Decode each fold with a decoder that was fitted on the other folds' subjects."""
    decoded = []
    for repeat in repeats:
        groups, parts = cross_fitting_groups(next(iter(repeat.values()))), []
        for group in np.unique(groups):
            others = {task: cases.where(groups != group) for task, cases in repeat.items()}
            own = {task: cases.where(groups == group) for task, cases in repeat.items()}
            parts.append(Decoder.fit_cases([others], sensitivity).apply(own))
        decoded.append({task: pool(part[task] for part in parts) for task in repeat})
    return as_model(decoded)


def cross_fitting_groups(cases: Cases) -> np.ndarray:
    if len(np.unique(cases.fold)) > 1:
        return cases.fold % MOST_CROSS_FITS
    # A holdout has one fold. Dealing its subjects out by class keeps every group's prevalence.
    order = np.argsort(cases.label, kind="stable")
    groups = np.empty(len(cases), int)
    groups[order] = pd.factorize(cases.subject[order])[0] % MOST_CROSS_FITS
    return groups
