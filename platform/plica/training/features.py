"""Run a frozen encoder once for a data set, for all trials and folds."""

import hashlib
import tempfile
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from plica.data.cache import Cache, Pieces, Shard, each_piece, shard_rows
from plica.data.cells import Cell
from plica.data.decoded import decoded_pieces, shard_key
from plica.errors import TrainingError
from plica.hardware import place, uses_bf16
from plica.kinds import kind_of
from plica.kinds.kind import DRAWS
from plica.models.build import build_encoder
from plica.models.cpu_kernels import cpu_kernels
from plica.models.encoder import Encoder
from plica.models.own import is_own
from plica.storage import digest
from plica.study.inputs import Input, PictureInput
from plica.study.settings import TrainingSettings
from plica.training.streams import DecodedStream, FeatureStream, Treatment

_BATCH_VALUES = 2**22
_LARGEST_BATCH = 64
_PROBED_ROWS = 4
_DRIFT = 0.05
"""The share of the features' size that is put down to rounding on another processor."""
_NO_EFFECT = {"column", "start", "end", "lora", "joins", "modality_dropout", "augment"}


def frozen_encoder(spec: Input) -> Encoder:
    """The same weights in every process, even where they are random."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return build_encoder(spec).eval()


class FrozenFeatures:
    """Loads the encoder and the recordings only if the cache lacks something."""

    def __init__(
        self, cache: Cache, specs: list[Input], cells: list[list[Cell]], device: torch.device
    ) -> None:
        self.cache, self.specs, self.cells, self.device = cache, specs, cells, device
        self.kinds = [kind_of(spec) for spec in specs]
        self.settings = [spec.model_dump(exclude=_NO_EFFECT) for spec in specs]

    def stream(self, training: TrainingSettings, flips: bool) -> FeatureStream:
        augments = training.augment and any(kind.augments for kind in self.kinds)
        sides = (False, True) if flips and isinstance(self.specs[0], PictureInput) else (False,)
        bf16 = uses_bf16(training.precision, self.device)
        versions = {
            # The plain view is the one that is scored, so it is computed as the server will.
            (view, flipped): self._version(view, flipped, bf16 and (view > 0 or flipped))
            for view in range(training.views if augments else 1)
            for flipped in sides
        }
        return FeatureStream(versions, self.device)

    @torch.no_grad()
    def verified_encoder(self) -> Encoder:
        """Loaded by name once more, and so checked against the features that the search used."""
        rows = np.flatnonzero([cell.value != "" for cell in self.cells[0]])[:_PROBED_ROWS]
        stored = self._version(0, False, False).take(rows, 0 * rows)
        inputs = self._decoded.batch(self._encoder, rows, 0 * rows, Treatment())
        now = self._encoder(*inputs).float().cpu().numpy()
        if now.shape != stored.shape or np.linalg.norm(now - stored) > _DRIFT * np.linalg.norm(now):
            raise TrainingError(
                f"the files of {self.specs[0].backbone!r} have changed since this run began. "
                "Restore them, or choose another --out."
            )
        return self._encoder

    def _version(self, view: int, flipped: bool, bf16: bool) -> Pieces:
        augment = [spec.model_dump(include={"augment"}) for spec in self.specs] if view else None
        builds = []
        for rows, content in self._shards:
            seed = digest(content, view)
            key = digest(self._weights, self.settings, augment, seed, flipped, bf16)
            builds.append(
                (key, partial(self._compute, rows, seed if view else None, flipped, bf16))
            )
        return Pieces(self.cache.get_all(builds))

    @torch.no_grad()
    def _compute(self, shard: slice, seed: str | None, flipped: bool, bf16: bool) -> Shard:
        counts = self._decoded.counts[shard]
        rows, numbers = each_piece(np.arange(shard.start, shard.stop), counts)
        draws = None
        if seed is not None:
            draws = np.random.default_rng(int(seed, 16)).random((len(rows), DRAWS), np.float32)
        treatment = Treatment(draws, np.ones(len(rows), bool) if flipped else None)
        values = sum(np.prod(pieces.shape, dtype=int) for pieces in self._decoded.pieces)
        step = int(np.clip(_BATCH_VALUES // values, 1, _LARGEST_BATCH))
        features = []
        for at in np.split(np.arange(len(rows)), range(step, len(rows), step)):
            inputs = self._decoded.batch(self._encoder, rows[at], numbers[at], treatment[at])
            precision = torch.autocast(self.device.type, torch.bfloat16, enabled=bf16)
            with precision, cpu_kernels(self.device):
                features.append(self._encoder(*inputs).float())
        return Shard(torch.cat(features).cpu().numpy(), counts)

    @cached_property
    def _shards(self) -> list[tuple[slice, list[str]]]:
        pairs = list(zip(self.kinds, self.cells, strict=True))
        return [
            (rows, [shard_key(kind, cells[rows]) for kind, cells in pairs])
            for rows in shard_rows(len(self.cells[0]))
        ]

    @cached_property
    def _weights(self) -> str:
        """A digest of the weights and assets, taken once a run: a name may come to mean others."""

        def measure() -> Shard:
            # A user's code may change while its weights do not, so it is not shared between runs.
            hashed = hashlib.sha256(self.cache.scope.encode() * is_own(self.specs[0].backbone))
            for tensor in self._encoder.state_dict().values():
                hashed.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
            with tempfile.TemporaryDirectory() as assets:
                self._encoder.save_assets(Path(assets))
                for file in sorted(filter(Path.is_file, Path(assets).rglob("*"))):
                    hashed.update(file.read_bytes())
            return Shard(np.frombuffer(hashed.digest(), np.uint8), np.ones(1, int))

        stored = self.cache.get(digest(self.cache.scope, self.settings), measure)
        return stored.values.tobytes().hex()

    @cached_property
    def _encoder(self) -> Encoder:
        encoder = frozen_encoder(self.specs[0])
        place(encoder, self.device)
        return encoder

    @cached_property
    def _decoded(self) -> DecodedStream:
        pairs = zip(self.specs, self.cells, strict=True)
        pieces = [decoded_pieces(self.cache, spec, cells) for spec, cells in pairs]
        return DecodedStream(self.kinds, pieces, self.device)
