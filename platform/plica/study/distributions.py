"""The distributions that a study may put in place of a value."""

import math
from dataclasses import dataclass
from typing import Any

from plica.errors import StudyError, suggest

NAMES = ("choice", "uniform", "loguniform", "int")


@dataclass(frozen=True)
class Distribution:
    """A range of numbers. A choice is the range of its options' positions."""

    name: str
    low: float
    high: float

    @property
    def is_discrete(self) -> bool:
        return self.name in ("choice", "int")

    def extremes(self) -> list[float]:
        """The values that between them show whether every value is valid."""
        if self.name == "choice":
            return list(range(int(self.high) + 1))
        return [self.high, self.low]  # high first: a weight's low end is often 0


def parse_distribution(node: Any, key: str) -> Distribution | None:
    """The distribution that `node` spells, or None if it is a plain value or block."""
    if not isinstance(node, dict):
        return None
    named = [name for name in NAMES if name in node]
    if not named:
        _refuse_misspelling(node, key)
        return None
    if len(node) > 1:
        raise StudyError(f"{key}: `{named[0]}` must be the only key in its block")
    name, values = named[0], node[named[0]]
    if name == "choice":
        if not isinstance(values, list) or not values:
            raise StudyError(f"{key}: `choice` takes a list of options, such as [a, b]")
        return Distribution(name, 0, len(values) - 1)
    number = (int,) if name == "int" else (int, float)
    if not (
        isinstance(values, list)
        and len(values) == 2
        and all(type(value) in number and math.isfinite(value) for value in values)
        and values[0] <= values[1]
    ):
        raise StudyError(f"{key}: `{name}` takes [low, high], not {values!r}")
    if name == "loguniform" and values[0] <= 0:
        raise StudyError(f"{key}: `loguniform` needs a low above 0, not {values[0]}")
    return Distribution(name, *values)


def _refuse_misspelling(block: dict[Any, Any], key: str) -> None:
    if len(block) == 1 and isinstance(next(iter(block.values())), list):
        word = str(next(iter(block)))
        hint = suggest(word, NAMES)
        if hint.startswith("Did") and word != "inputs":
            raise StudyError(f"{key}: unknown distribution {word!r}. {hint}")
