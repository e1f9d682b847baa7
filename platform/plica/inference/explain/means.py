"""Where a model looks on average, when it gives each label."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plica.inference.explain import Explanation, data_url
from plica.inference.explain.drawing import backdrop, draw_flat
from plica.inference.explain.heat import HeatMap


@dataclass
class _Sums:
    spec: Any
    cases: int = 0
    plain: np.ndarray | float = 0
    shares: np.ndarray | float = 0
    lefts: list[float] = field(default_factory=list)


class MeanMaps:
    """Every case weighs the same, however many frames or windows it has."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], _Sums] = {}

    def add(self, explanation: Explanation) -> None:
        for name in dict.fromkeys(heat.input for heat in explanation.maps):
            maps = [heat for heat in explanation.maps if heat.input == name]
            sums = self._sums.setdefault((name, explanation.label), _Sums(maps[0].spec))
            plains = [backdrop(heat) for heat in maps]
            sums.cases += 1
            sums.plain += np.mean(plains, axis=0)
            sums.shares += np.mean([_flat(heat, plains[0].shape[:2]) for heat in maps], axis=0)
            if lefts := [heat.sides["picture_left"] for heat in maps if heat.sides]:
                sums.lefts.append(float(np.mean(lefts)))

    def as_json(self) -> list[dict[str, Any]]:
        described = []
        for (name, label), sums in sorted(self._sums.items()):
            plain, shares = (np.divide(total, sums.cases) for total in (sums.plain, sums.shares))
            entry: dict[str, Any] = {"input": name, "label": label, "cases": sums.cases}
            if sums.lefts:
                left, spread = float(np.mean(sums.lefts)), float(np.std(sums.lefts))
                sides = {"picture_left": left, "picture_right": 1 - left, "sd": spread}
                entry["sides"] = {key: round(value, 4) for key, value in sides.items()}
            described.append(entry | {"picture": data_url(*draw_flat(plain, shares, sums.spec))})
        return described


def _flat(heat: HeatMap, shape: tuple[int, ...]) -> np.ndarray:
    if heat.grid.ndim == 3:
        return heat.resized((len(heat.grid), *shape)).sum(axis=0)
    return heat.resized(shape)
