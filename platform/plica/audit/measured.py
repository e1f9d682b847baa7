"""Measurements of each recording, made once and kept in the cache."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from plica.data.cache import Cache, Pieces, Shard, shard_rows
from plica.data.cells import Cell, open_media
from plica.data.decoded import decoded_shard, shard_key
from plica.kinds import kind_of
from plica.media import properties
from plica.storage import digest
from plica.study.inputs import Input

_VERSION = 1  # a new number whenever a measurement computes something else


def of_pieces(
    measure: Callable[[np.ndarray, Input], np.ndarray], spec: Input, cells: list[Cell], cache: Cache
) -> np.ndarray:
    """Rows x values: `measure` of each row's decoded pieces."""

    def measure_all(shard: list[Cell]) -> np.ndarray:
        pieces = Pieces([decoded_shard(cache, kind_of(spec), shard)])
        return np.array(
            [
                measure(pieces.take(np.full(count, row), np.arange(count)), spec)
                for row, count in enumerate(pieces.counts)
            ],
            np.float32,
        )

    def key(shard: list[Cell]) -> str:
        return digest(measure.__name__, shard_key(kind_of(spec), shard))

    return _by_shard(cells, key, measure_all, cache)


def file_properties(kind: str, cells: list[Cell], cache: Cache) -> pd.DataFrame:
    """What each row's file says about itself, as text. Empty where it says nothing."""

    def read(cell: Cell) -> str:
        if not cell.value:
            return "{}"
        with open_media(cell.value) as file:
            found = properties(file, kind)
        if "width" in found:
            found["resolution"] = f"{found.pop('width')}x{found.pop('height')}"
        if end := cell.end or found.get("duration"):
            # Finer than this, a duration tells only how a codec pads its last frame.
            found["duration"] = round(end - (cell.start or 0), 2)
        return json.dumps({key: str(value or "") for key, value in found.items()})

    def read_all(shard: list[Cell]) -> np.ndarray:
        with ThreadPoolExecutor(8) as pool:
            return np.array(list(pool.map(read, shard)), "S")

    def key(shard: list[Cell]) -> str:
        return digest("properties", kind, [cell.digest for cell in shard])

    stored = _by_shard(cells, key, read_all, cache)
    return pd.DataFrame(map(json.loads, stored), dtype="str").fillna("")


def remembered(key: str, compute: Callable[[], np.ndarray], cache: Cache) -> np.ndarray:
    return np.array(
        cache.get(digest(_VERSION, key), lambda: Shard(compute(), np.zeros(0, int))).values
    )


def _by_shard(
    cells: list[Cell],
    key: Callable[[list[Cell]], str],
    compute: Callable[[list[Cell]], np.ndarray],
    cache: Cache,
) -> np.ndarray:
    shards = [cells[rows] for rows in shard_rows(len(cells))]
    return np.concatenate([remembered(key(s), partial(compute, s), cache) for s in shards])
