"""Optuna proposes each trial's settings."""

from collections.abc import Mapping
from functools import partial

import optuna
from optuna.trial import TrialState

from plica.errors import StudyError
from plica.storage import digest
from plica.study.distributions import Distribution
from plica.study.schema import Study
from plica.study.space import Point, all_points, draw

_ATTEMPTS = 200
_GUIDED_ATTEMPTS = 5


class Proposer:
    """Under the random sampler, trial n depends on the seed and n alone, never on timing."""

    def __init__(self, study: Study, outer_fold: int | None = None) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.study, self.outer_fold = study, outer_fold
        self.optuna = optuna.create_study(direction="maximize")
        grid = all_points(study, study.search.trials)
        self._grid = grid and [point for point in grid if point.settings.weights]
        self.total = len(self._grid) if self._grid else study.search.trials
        self._asked: list[optuna.Trial] = []
        self._tried: set[str] = set()

    def propose(self) -> Point | None:
        """The next trial's point. None once there are enough, or the space is used up."""
        if len(self._asked) >= self.total:
            return None
        if self._grid:
            left = [point for point in self._grid if digest(point.parameters) not in self._tried]
            return self.recall(left[0].parameters) if left else None
        for attempt in range(_ATTEMPTS):
            self.optuna.sampler = self._sampler(attempt)
            trial = self.optuna.ask()
            point = draw(self.study, partial(_suggest, trial))
            if point.settings.weights and digest(point.parameters) not in self._tried:
                return self._accept(trial, point)
            self.optuna.tell(trial, state=TrialState.FAIL)
        if not self._asked:
            raise StudyError("tasks: the weights are nearly always all 0")
        return None

    def recall(self, parameters: Mapping[str, float]) -> Point:
        """Make known parameters the next trial, as when a run is resumed."""
        self.optuna.enqueue_trial({name: _whole(value) for name, value in parameters.items()})
        trial = self.optuna.ask()
        return self._accept(trial, draw(self.study, partial(_suggest, trial)))

    def tell(self, number: int, status: str, score: float | None) -> None:
        trial = self._asked[number]
        if status == "completed" and score is not None:
            self.optuna.tell(trial, score)
        else:
            state = TrialState.FAIL if status == "failed" else TrialState.PRUNED
            self.optuna.tell(trial, state=state)

    def _accept(self, trial: optuna.Trial, point: Point) -> Point:
        self._asked.append(trial)
        self._tried.add(digest(point.parameters))
        return point

    def _sampler(self, attempt: int) -> optuna.samplers.BaseSampler:
        place = digest(self.study.validation.seed, self.outer_fold, len(self._asked), attempt)
        seed = int(place[:8], 16)
        if self.study.sampler == "tpe" and attempt < _GUIDED_ATTEMPTS:
            return optuna.samplers.TPESampler(seed=seed)
        return optuna.samplers.RandomSampler(seed)


def _suggest(trial: optuna.Trial, name: str, distribution: Distribution) -> float:
    low, high = distribution.low, distribution.high
    if distribution.name == "choice":
        return trial.suggest_categorical(name, range(int(high) + 1))
    if distribution.name == "int":
        return trial.suggest_int(name, int(low), int(high))
    return float(trial.suggest_float(name, low, high, log=distribution.name == "loguniform"))


def _whole(value: float) -> float:
    return int(value) if value == int(value) else value
