"""Draw one trial's settings from a study, or list enough draws to check them all."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from plica.errors import StudyError, suggest
from plica.study.distributions import Distribution, parse_distribution
from plica.study.schema import Study
from plica.study.section import validate
from plica.study.settings import Settings

Pick = Callable[[str, Distribution], float]
"""Gives the value of a parameter. Each option of a choice has parameter names of its own."""


@dataclass(frozen=True)
class Point:
    parameters: dict[str, float]
    """What was picked, as the sampler knows it. Picking these again gives the same point."""
    chosen: dict[str, Any]
    """The searched settings by dotted key, as a person would write them."""
    settings: Settings


def draw(study: Study, pick: Pick, *, inapplicable: bool = False) -> Point:
    """One point. A setting that does not apply is not drawn, unless asked for."""
    walk = _Walk(pick, inapplicable)
    model = walk.value(study.model, "model")
    used = model.get("inputs") if isinstance(model, dict) else None
    walk.used = used if isinstance(used, list) and not inapplicable else None
    inputs = walk.value(study.inputs, "inputs")
    training = walk.value(study.training, "training")
    if training.get("task_weights") == "simplex":
        training["task_weights"] = walk.simplex(list(study.tasks))
    weights = training.get("task_weights") or {
        name: walk.value(task.weight, f"tasks.{name}.weight") for name, task in study.tasks.items()
    }
    settings = validate(
        Settings, {"model": model, "inputs": inputs, "training": training, "weights": weights}
    )
    shares = _shares(settings.weights, study)
    return Point(walk.parameters, walk.chosen, settings.model_copy(update={"weights": shares}))


def variants(study: Study, *, inapplicable: bool = False) -> list[Point]:
    """Points in which each option, and each end of each range, occurs at least once."""
    points, seen = [], set()
    waiting: list[dict[str, float]] = [{}]
    for fixed in waiting:

        def pick(name: str, distribution: Distribution, fixed: dict[str, float] = fixed) -> float:
            first, *others = distribution.extremes()
            if name not in seen:
                seen.add(name)
                waiting.extend({**fixed, name: other} for other in others)
            return fixed.get(name, first)

        points.append(draw(study, pick, inapplicable=inapplicable))
    return points


def all_points(study: Study, limit: int) -> list[Point] | None:
    """Every point of the space, or None if it has more than `limit`."""
    try:
        points = list(islice(_grid(study), limit + 1))
    except _Continuous:
        return None
    return points if len(points) <= limit else None


def sampler_in_effect(study: Study) -> str:
    """A space that is searched in full needs no sampler."""
    return "grid" if all_points(study, study.search.trials) else study.sampler


class _Continuous(Exception):
    pass


def _grid(study: Study) -> Iterator[Point]:
    waiting: list[dict[str, float]] = [{}]
    while waiting:
        fixed = waiting.pop()

        def pick(name: str, distribution: Distribution, fixed: dict[str, float] = fixed) -> float:
            if not distribution.is_discrete and distribution.low < distribution.high:
                raise _Continuous
            value = fixed.setdefault(name, distribution.low)
            if value < distribution.high and list(fixed)[-1] == name:
                waiting.append({**fixed, name: value + 1})
            return value

        yield draw(study, pick)


def _shares(weights: dict[str, float], study: Study) -> dict[str, float]:
    for task in weights:
        if task not in study.tasks:
            raise StudyError(
                f"training.task_weights: no task {task!r}. {suggest(task, study.tasks)}"
            )
    total = sum(weights.values())
    return {task: weights[task] / total for task in study.tasks if weights.get(task, 0) > 0}


class _Walk:
    def __init__(self, pick: Pick, inapplicable: bool) -> None:
        self.pick = pick
        self.inapplicable = inapplicable
        self.used: list[str] | None = None
        self.parameters: dict[str, float] = {}
        self.chosen: dict[str, Any] = {}

    def value(self, node: Any, key: str, branch: str = "") -> Any:
        if distribution := parse_distribution(node, key):
            number = self._pick(key + branch, distribution)
            if distribution.name != "choice":
                self.chosen[key] = number
                return number
            option = node["choice"][int(number)]
            told = _telling_part(option, node["choice"], key)
            self.chosen[key] = f"option {int(number) + 1}" if told == {} else told
            return self.value(option, key, f"{branch}#{int(number)}")
        if isinstance(node, list):
            return [self.value(item, f"{key}.{at}", branch) for at, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        block: dict[str, Any] = {}
        for name in sorted(node, key=lambda name: name == "lora"):
            if self.inapplicable or self._applies(key, name, block):
                block[name] = self.value(node[name], f"{key}.{name}", branch)
        return block

    def simplex(self, tasks: list[str]) -> dict[str, float]:
        """Exponential draws, which are uniform on the simplex once normalised."""
        unit = Distribution("uniform", 1e-6, 1 - 1e-6)
        draws = [-math.log(self._pick(f"training.task_weights.{task}", unit)) for task in tasks]
        weights = {task: drawn / sum(draws) for task, drawn in zip(tasks, draws, strict=True)}
        self.chosen |= {f"training.task_weights.{task}": w for task, w in weights.items()}
        return weights

    def _pick(self, name: str, distribution: Distribution) -> float:
        self.parameters[name] = self.pick(name, distribution)
        return self.parameters[name]

    def _applies(self, key: str, name: str, block: dict[str, Any]) -> bool:
        if key == "inputs":
            return self.used is None or name in self.used
        is_lora_block = name == "lora" and key.startswith("inputs.") and key.count(".") == 1
        return not is_lora_block or block.get("adapt") == "lora"


def _telling_part(option: Any, options: list[Any], key: str) -> Any:
    """What sets an option apart. Distributions inside it are listed under their own keys."""
    if not isinstance(option, dict):
        return option
    told = {}
    for name, value in option.items():
        others = [other.get(name) if isinstance(other, dict) else None for other in options]
        if name in ("kind", "column") or parse_distribution(value, key):
            continue
        if any(other != value for other in others):
            told[name] = _telling_part(value, others, key)
    return {name: value for name, value in told.items() if value != {}}
