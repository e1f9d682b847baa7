"""Tasks whose classes refine another task's, and the label combinations that they allow."""

from itertools import permutations

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from plica.stats.cases import MASKED, Cases, Repeat

# A refinement is believed only if unrelated tasks would line up so well less often than this.
COINCIDENCE = 1e-3


class LinkedTasks(BaseModel):
    model_config = ConfigDict(frozen=True)

    tasks: list[str]
    combinations: list[list[int]]
    """Each holds a class index for every task."""


def find_linked_tasks(tasks: Repeat) -> list[LinkedTasks]:
    parents = {
        (fine, coarse): parent
        for fine, coarse in permutations(tasks, 2)
        if (parent := _parent_classes(tasks[fine], tasks[coarse]))
    }
    groups: list[list[str]] = []
    for pair in parents:
        touching = [group for group in groups if set(group) & set(pair)]
        merged = set(pair).union(*touching)
        groups = [group for group in groups if group not in touching]
        groups.append([task for task in tasks if task in merged])

    linked = []
    for group in groups:
        chosen: list[dict[str, int]] = [{}]
        for task in group:
            extended = ({**c, task: k} for c in chosen for k in range(tasks[task].class_count))
            chosen = [labels for labels in extended if _agree(labels, parents)]
        if chosen:
            linked.append(LinkedTasks(tasks=group, combinations=[[*c.values()] for c in chosen]))
    return linked


def _agree(labels: dict[str, int], parents: dict[tuple[str, str], dict[int, int]]) -> bool:
    return all(
        parent.get(labels[fine], labels[coarse]) == labels[coarse]
        for (fine, coarse), parent in parents.items()
        if fine in labels and coarse in labels
    )


def _parent_classes(fine: Cases, coarse: Cases) -> dict[int, int]:
    """The coarse class that each fine class implies. Empty unless that holds without exception."""
    both = (fine.label != MASKED) & (coarse.label != MASKED)
    pairs = np.zeros((fine.class_count, coarse.class_count), bool)
    pairs[fine.label[both], coarse.label[both]] = True
    if pairs.sum(1).max() > 1 or not pairs.any(0).all():
        return {}
    # A subject's cases are not independent evidence, so each subject counts once.
    first = np.flatnonzero(both)[~pd.Index(fine.subject[both], dtype=object).duplicated()]
    subjects = np.bincount(fine.label[first], minlength=fine.class_count)
    shares = np.bincount(coarse.label[first]) / len(first)
    all_alike = (shares ** subjects[subjects > 0, None]).sum(1)
    if all_alike.prod() > COINCIDENCE:
        return {}
    return {int(k): int(parent) for k, parent in np.argwhere(pairs)}
