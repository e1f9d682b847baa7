"""What a search maximises, and when a trial is too far behind to finish."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plica.stats.cases import Classes, Model, pool, read_model
from plica.stats.metrics import METRICS
from plica.stats.resampling import Resamples, score

PRUNING_DRAWS, PRUNING_CONFIDENCE = 400, 0.99
# With fewer subjects in a class, resamples repeat each other and agree by accident.
FEWEST_SUBJECTS_TO_PRUNE = 5


@dataclass(frozen=True)
class Objective:
    """The mean of one metric over some tasks, negated where lower is better."""

    tasks: tuple[str, ...]
    metric: str

    @property
    def sign(self) -> int:
        return 1 if METRICS[self.metric].higher_is_better else -1

    def and_each_of(self, tasks: Iterable[str]) -> dict[str, "Objective"]:
        """This one under "", and the same metric of each task alone under the task's name."""
        return {"": self} | {task: Objective((task,), self.metric) for task in tasks}

    def of(self, model: Model) -> float | None:
        """None if the model lacks a task, or its labels leave the metric undefined."""
        if any(task not in model for task in self.tasks):
            return None
        value = np.mean([score(model[task], METRICS[self.metric]) for task in self.tasks])
        return None if np.isnan(value) else self.sign * float(value)

    def resampled(self, model: Model, resamples: Resamples) -> np.ndarray:
        values = [resamples.score(model[task], METRICS[self.metric]) for task in self.tasks]
        # Rounded, so that equal scores tie whatever the order of their sums.
        return self.sign * np.mean(values, axis=0).round(12)


def score_trial(table: pd.DataFrame, classes: Classes, objective: Objective) -> float | None:
    """One trial's objective over the folds in `table`. Higher is better."""
    return objective.of(read_model(table, {task: classes[task] for task in objective.tasks}))


def is_hopeless(
    own: pd.DataFrame,
    leader: pd.DataFrame,
    classes: Classes,
    objective: Objective,
) -> bool:
    """Whether a trial trails the leader in nearly all resamples of the folds both have."""
    needed = {task: classes[task] for task in objective.tasks}
    # An earlier winner may also have been scored on subjects that the search must not see.
    leader = leader[leader["split"] == "validation"]
    own_folds, leader_folds = _fold_keys(own), _fold_keys(leader)
    return trails(
        read_model(own[np.isin(own_folds, leader_folds)], needed),
        read_model(leader[np.isin(leader_folds, own_folds)], needed),
        objective,
    )


def trails(own: Model, leader: Model, objective: Objective) -> bool:
    """`is_hopeless` for two models of the same cases."""
    own_score, leader_score = objective.of(own), objective.of(leader)
    if own_score is None or leader_score is None or own_score >= leader_score:
        return False
    cohort = [pool(model[task]) for model in (own, leader) for task in objective.tasks]
    if any(np.sort(c.subjects_per_class())[-2] < FEWEST_SUBJECTS_TO_PRUNE for c in cohort):
        return False
    resamples = Resamples.draw(cohort, PRUNING_DRAWS)
    behind = objective.resampled(own, resamples) < objective.resampled(leader, resamples)
    return bool(behind.mean() >= PRUNING_CONFIDENCE)


def _fold_keys(table: pd.DataFrame) -> np.ndarray:
    return (table["repeat"].to_numpy(np.int64) << 32) + table["fold"].to_numpy(np.int64)
