"""Where one encoder's batches come from: decoded recordings, or a frozen encoder's cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from plica.data.cache import Pieces
from plica.hardware import to_device
from plica.kinds.kind import Kind
from plica.models.encoder import Encoder


@dataclass(frozen=True)
class Treatment:
    """How to vary each example of a batch."""

    draws: np.ndarray | None = None
    """B x DRAWS, uniform in [0, 1). None leaves the examples plain."""
    flips: np.ndarray | None = None

    def __getitem__(self, examples: np.ndarray) -> "Treatment":
        return Treatment(*(None if a is None else a[examples] for a in (self.draws, self.flips)))


class Stream(Protocol):
    counts: np.ndarray
    """How many pieces each row has."""

    def batch(
        self, encoder: Encoder, rows: np.ndarray, numbers: np.ndarray, treatment: Treatment
    ) -> Sequence[Tensor]: ...


def encoder_inputs(
    encoder: Encoder,
    kinds: Sequence[Kind],
    pieces: Sequence[np.ndarray],
    device: torch.device,
    treatment: Treatment = Treatment(),
) -> list[Tensor]:
    """The one path from decoded pieces to an encoder, for training and for prediction."""
    draws = None if treatment.draws is None else to_device(treatment.draws, device)
    batches = [kind.batch(own, device, draws) for kind, own in zip(kinds, pieces, strict=True)]
    if treatment.flips is not None:
        flips = to_device(treatment.flips, device)
        batches = [kind.mirror(batch, flips) for kind, batch in zip(kinds, batches, strict=True)]
    return [to_device(tensor, device) for tensor in encoder.prepare(*batches)]


class DecodedStream:
    def __init__(self, kinds: list[Kind], pieces: list[Pieces], device: torch.device) -> None:
        self.kinds, self.pieces, self.device = kinds, pieces, device
        self.counts = np.max([own.counts for own in pieces], axis=0)

    def batch(
        self, encoder: Encoder, rows: np.ndarray, numbers: np.ndarray, treatment: Treatment
    ) -> Sequence[Tensor]:
        pieces = [own.take(rows, numbers) for own in self.pieces]
        return encoder_inputs(encoder, self.kinds, pieces, self.device, treatment)


class FeatureStream:
    def __init__(self, versions: dict[tuple[int, bool], Pieces], device: torch.device) -> None:
        """`versions` holds the features of each view, flipped or not. View 0 is plain."""
        self.versions, self.device = versions, device
        self.plain = versions[0, False]
        self.counts = self.plain.counts
        self.views = 1 + max(view for view, _ in versions)

    def batch(
        self, encoder: Encoder, rows: np.ndarray, numbers: np.ndarray, treatment: Treatment
    ) -> Sequence[Tensor]:
        views, flips = np.zeros(len(rows), int), np.zeros(len(rows), bool)
        if treatment.draws is not None:
            views = (treatment.draws[:, 0] * self.views).astype(int) % self.views
        if treatment.flips is not None and (0, True) in self.versions:
            flips = treatment.flips
        features = np.empty((len(rows), *self.plain.shape), np.float32)
        for (view, flipped), pieces in self.versions.items():
            if (chosen := (views == view) & (flips == flipped)).any():
                features[chosen] = pieces.take(rows[chosen], numbers[chosen])
        return [to_device(features, self.device)]
