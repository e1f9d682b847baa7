"""Subjects whose sex, age and number say nothing about their label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

YOUNGEST, OLDEST = 25, 85


@dataclass(frozen=True)
class Person:
    id: str
    label: str
    sex: str
    age: int
    rank: int
    """Position among those with this label. Cycling equipment by it keeps that balanced too."""
    grain: float
    """How noisy the camera is, from 0 to 1. It sets file sizes, so it is balanced like age."""
    rng: np.random.Generator


def enrol(classes: Sequence[str], count: int, rng: np.random.Generator) -> list[Person]:
    """People who take `classes` in turn. Every class has both sexes and the whole range of ages.

    Drawing sex and age independently would leave chance associations in a small cohort.
    """
    drawn: list[tuple[str, str, int, int, float]] = []
    for label, members in Counter(islice(cycle(classes), count)).items():
        ages, grains = (
            (rng.permutation(members) + rng.random(members)) / members for _ in range(2)
        )
        for rank in range(members):
            sex = ("female", "male")[len(drawn) % 2]
            age = round(YOUNGEST + ages[rank] * (OLDEST - YOUNGEST))
            drawn.append((label, sex, age, rank, float(grains[rank])))
    return [
        Person(f"s{number:03d}", *drawn[index], rng.spawn(1)[0])
        for number, index in enumerate(map(int, rng.permutation(count)), 1)
    ]
