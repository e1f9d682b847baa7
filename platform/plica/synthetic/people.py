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
    rng: np.random.Generator


def enrol(classes: Sequence[str], count: int, rng: np.random.Generator) -> list[Person]:
    """People who take `classes` in turn. Every class has both sexes and the whole range of ages.

    Drawing sex and age independently would leave chance associations in a small cohort.
    """
    drawn: list[tuple[str, str, int, int]] = []
    for label, members in Counter(islice(cycle(classes), count)).items():
        quantiles = (rng.permutation(members) + rng.random(members)) / members
        for rank, quantile in enumerate(quantiles):
            sex = ("female", "male")[len(drawn) % 2]
            drawn.append((label, sex, round(YOUNGEST + quantile * (OLDEST - YOUNGEST)), rank))
    shuffled = [drawn[index] for index in rng.permutation(count)]
    return [
        Person(f"s{number:03d}", *facts, own)
        for number, (facts, own) in enumerate(zip(shuffled, rng.spawn(count), strict=True), 1)
    ]
