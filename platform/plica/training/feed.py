"""Batches for one trial. Every worker plans the same global batch, then loads its own share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from plica.data.cache import Cache, each_piece
from plica.data.cells import Cell
from plica.data.cohort import Cohort
from plica.data.decoded import decoded_pieces
from plica.data.labels import MASKED
from plica.hardware import to_device
from plica.kinds import kind_of
from plica.kinds.kind import DRAWS
from plica.models.encoder import Encoder
from plica.models.network import Inputs, Network
from plica.study.inputs import Input
from plica.study.settings import Settings
from plica.training.features import FrozenFeatures
from plica.training.group import Group
from plica.training.streams import DecodedStream, Stream, Treatment
from plica.training.targets import Targets

_FEWEST_PER_WORKER = 2  # batch norm cannot train on one value


@dataclass(frozen=True)
class Examples:
    """An example is one piece of a row, such as one window of a recording."""

    rows: np.ndarray
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Examples":
        return Examples(self.rows[chosen], self.numbers[chosen])


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    present: Tensor
    mix: Tensor | None = None
    targets: Sequence[Tensor] = ()


class Feed:
    def __init__(
        self, cohort: Cohort, settings: Settings, cache: Cache, device: torch.device
    ) -> None:
        self.cohort, self.settings, self.device = cohort, settings, device
        self._cache = cache
        flips = cohort.mirrors_in(settings) is not None
        self.specs: list[Input] = [settings.inputs[name] for name in settings.encoded]
        self.streams: list[Stream] = []
        for name in settings.encoded:
            specs, cells = self._read_by(name)
            if specs[0].adapt == "frozen":
                self.streams.append(self.frozen(name).stream(settings.training, flips))
            else:
                pieces = [decoded_pieces(cache, *pair) for pair in zip(specs, cells, strict=True)]
                self.streams.append(DecodedStream([*map(kind_of, specs)], pieces, device))
        self.counts = np.max([stream.counts for stream in self.streams], axis=0)
        self.present = np.array(
            [[bool(cell.value) for cell in cohort.cells[name]] for name in settings.encoded]
        ).T

    def frozen(self, name: str) -> FrozenFeatures:
        """Not kept, since it may hold a large encoder."""
        return FrozenFeatures(self._cache, *self._read_by(name), self.device)

    def examples(self, rows: np.ndarray) -> Examples:
        return Examples(*each_piece(rows, self.counts[rows]))

    def labelled_examples(self, rows: np.ndarray) -> Examples:
        labels = [self.cohort.labels[task][rows] for task in self.settings.weights]
        return self.examples(rows[(np.array(labels) != MASKED).any(axis=0)])

    def plain_batch(self, network: Network, examples: Examples) -> Batch:
        inputs = self._load(network, examples, [Treatment()] * len(self.streams))
        return Batch(inputs, self._floats(self.present[examples.rows]))

    def epoch(
        self,
        network: Network,
        examples: Examples,
        targets: Targets,
        random: np.random.Generator,
        group: Group,
    ) -> Iterator[Batch]:
        order, size = random.permutation(len(examples)), self.settings.training.batch_size
        for start in range(0, len(order), size):
            yield self._step(network, examples[order[start : start + size]], targets, random, group)

    def _step(
        self,
        network: Network,
        examples: Examples,
        targets: Targets,
        random: np.random.Generator,
        group: Group,
    ) -> Batch:
        training, count = self.settings.training, len(examples)
        flips = None
        if targets.flippable is not None:
            flips = targets.flippable[examples.rows] & (random.random(count) < 0.5)
        draws = random.random((len(self.streams), count, DRAWS), np.float32)
        treatments = [Treatment(own if training.augment else None, flips) for own in draws]
        present = self._hide_inputs(self.present[examples.rows], random)
        wanted = targets.of(examples.rows, flips)

        # A worker with too few examples borrows some, which add nothing to the loss.
        share = np.arange(group.rank, count, group.size)
        own = np.append(share, np.arange(max(0, _FEWEST_PER_WORKER - len(share))) % count)
        counted = (np.arange(len(own)) < len(share))[:, None]

        loaded, mix = own, None
        if training.mixup:
            partners = random.permutation(count)
            shares = random.beta(training.mixup, training.mixup, count)
            shares = np.maximum(shares, 1 - shares)[:, None]
            wanted = [shares * target + (1 - shares) * target[partners] for target in wanted]
            loaded, mix = np.append(own, partners[own]), self._floats(shares[own, 0])
        return Batch(
            self._load(network, examples[loaded], [each[loaded] for each in treatments]),
            self._floats(present[own]),
            mix,
            [self._floats(target[own] * counted / (target.sum() or 1)) for target in wanted],
        )

    def _read_by(self, encoder: str) -> tuple[list[Input], list[list[Cell]]]:
        names = self.settings.encoded[encoder]
        return [self.settings.inputs[n] for n in names], [self.cohort.cells[n] for n in names]

    def _hide_inputs(self, present: np.ndarray, random: np.random.Generator) -> np.ndarray:
        chances = [spec.modality_dropout for spec in self.specs]
        kept = present & (random.random(present.shape) >= chances)
        return np.where(kept.any(axis=1, keepdims=True), kept, present)

    def _load(self, network: Network, examples: Examples, treatments: list[Treatment]) -> Inputs:
        parts = zip(self.streams, network.encoders, treatments, strict=True)
        return [
            stream.batch(cast(Encoder, encoder), examples.rows, examples.numbers, treatment)
            for stream, encoder, treatment in parts
        ]

    def _floats(self, values: np.ndarray) -> Tensor:
        return to_device(values.astype(np.float32), self.device)
