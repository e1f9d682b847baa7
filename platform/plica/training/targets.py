"""The loss. Masks, class weights, flips and mixup all live in the targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from plica.data.cohort import Cohort
from plica.data.labels import MASKED
from plica.study.settings import Settings


class Targets:
    """One fold's training targets, for the tasks that have a weight."""

    def __init__(self, cohort: Cohort, settings: Settings, rows: np.ndarray) -> None:
        """`rows` has an entry for each training example."""
        self.labels = [cohort.labels[task] for task in settings.weights]
        self.flipped = self.labels
        self.flippable: np.ndarray | None = None
        if (mirrors := cohort.mirrors_in(settings)) is not None:
            flipped = {
                task: np.append(mirrors[task], MASKED)[labels]
                for task, labels in cohort.labels.items()
            }
            self.flipped = [flipped[task] for task in settings.weights]
            self.flippable = np.any([flipped[t] != cohort.labels[t] for t in flipped], axis=0)
            self.flippable |= settings.training.flip == "all"
        self.tables = []
        for task, labels, flipped_labels in zip(
            settings.weights, self.labels, self.flipped, strict=True
        ):
            seen = np.concatenate([labels[rows], flipped_labels[rows]])
            counts = np.bincount(seen[seen != MASKED], minlength=len(cohort.classes[task]))
            weights = 1 / counts.clip(min=1) if settings.training.balance else np.ones(len(counts))
            # The last row, which MASKED indexes, is all zeros.
            self.tables.append(np.vstack([np.diag(weights), np.zeros(len(counts))]))

    def of(self, rows: np.ndarray, flips: np.ndarray | None) -> list[np.ndarray]:
        """For each task, B x classes: the example's class weight under its label."""
        return [
            table[labels[rows] if flips is None else np.where(flips, flipped[rows], labels[rows])]
            for table, labels, flipped in zip(self.tables, self.labels, self.flipped, strict=True)
        ]


def task_losses(logits: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Each task's cross-entropy. Its targets sum to 1 over the batches of all workers."""
    pairs = zip(logits, targets, strict=True)
    return torch.stack([-(target * z.log_softmax(dim=1)).sum() for z, target in pairs])
