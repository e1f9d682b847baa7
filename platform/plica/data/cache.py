"""Arrays that are computed once, kept under a key of their content, and memory-mapped."""

import io
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from filelock import FileLock
from upath import UPath

from plica.storage import cache_home, read_whole, write_atomically

_FOLDER = "arrays-1"  # a new number whenever decoding or an encoder computes something else
_ROWS_PER_SHARD = 64
_MOST_SHARDS = 256  # each holds a file descriptor
_SMALL_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Shard:
    values: np.ndarray
    """The pieces of some rows, one after another."""
    counts: np.ndarray
    """How many pieces each row has."""


@dataclass(frozen=True)
class Cache:
    """This machine's cache folder and, on a cluster, a shared one that fills it."""

    scope: str = ""
    """Names the run, for entries that must not outlive it."""
    shared: UPath | None = None

    def get(self, key: str, build: Callable[[], Shard]) -> Shard:
        folder = cache_home() / _FOLDER
        path = folder / f"{key}.npy"
        if not path.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)  # it holds patients' pictures
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    write_atomically(UPath(path), self._fetch_or_build(key, build))
        values = np.load(path, mmap_mode="r")
        with path.open("rb") as file:
            file.seek(values.offset + values.nbytes)
            return Shard(values, np.load(file))

    def get_all(self, builds: Sequence[tuple[str, Callable[[], Shard]]]) -> list[Shard]:
        """In a random order, so that processes that want the same entries share the work."""
        order = random.SystemRandom().sample(range(len(builds)), len(builds))
        shards = {at: self.get(*builds[at]) for at in order}
        return [shards[at] for at in range(len(builds))]

    def _fetch_or_build(self, key: str, build: Callable[[], Shard]) -> bytes:
        name = f"{_FOLDER}-{key}.npy"
        if self.shared is not None and (self.shared / name).exists():
            return read_whole(self.shared / name)
        shard, buffer = build(), io.BytesIO()
        np.save(buffer, np.ascontiguousarray(shard.values))
        np.save(buffer, shard.counts)
        if self.shared is not None:
            write_atomically(self.shared / name, buffer.getvalue())
        return buffer.getvalue()


def shard_rows(rows: int) -> list[slice]:
    step = max(_ROWS_PER_SHARD, -(-rows // _MOST_SHARDS))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


class Pieces:
    """Shards read as one array of pieces."""

    def __init__(self, shards: list[Shard]) -> None:
        self.counts = np.concatenate([shard.counts for shard in shards])
        self._firsts = np.cumsum(self.counts) - self.counts
        self._parts = [np.asarray(shard.values) for shard in shards]
        self.nbytes = sum(part.nbytes for part in self._parts)
        if self.nbytes < _SMALL_BYTES:
            self._parts = [np.concatenate(self._parts)]
        self._starts = np.cumsum([0, *map(len, self._parts)])

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one piece."""
        return self._parts[0].shape[1:]

    def take(self, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Piece `numbers[i]` of row `rows[i]`. A row with fewer pieces starts over."""
        wanted = self._firsts[rows] + numbers % self.counts[rows]
        if len(self._parts) == 1:
            return self._parts[0][wanted]
        parts = np.searchsorted(self._starts, wanted, side="right") - 1
        within = wanted - self._starts[parts]
        return np.stack([self._parts[part][at] for part, at in zip(parts, within, strict=True)])


def each_piece(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and number of every piece of these rows, which have `counts` pieces."""
    numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(rows, counts), numbers
