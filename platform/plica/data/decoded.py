"""Decode each recording once, into the cache."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from plica.data.cache import Cache, Pieces, Shard, shard_rows
from plica.data.cells import Cell, Problems, open_media
from plica.errors import InputError
from plica.kinds import kind_of
from plica.kinds.kind import Kind, Recording
from plica.storage import digest
from plica.study.inputs import Input

Mapper = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
"""Like `map`. A cluster brings its own, to spread the work."""


class UnreadableRows(InputError):
    def __init__(self, problems: Problems) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "; ".join(message for messages in self.problems.values() for message in messages)


def decoded_pieces(cache: Cache, spec: Input, cells: list[Cell]) -> Pieces:
    kind = kind_of(spec)
    if not kind.is_file:
        return Pieces([_decode(kind, cells)])
    shards = [cells[rows] for rows in shard_rows(len(cells))]
    return Pieces(cache.get_all([_entry(kind, shard) for shard in shards]))


def decoded_shard(cache: Cache, kind: Kind, cells: list[Cell]) -> Shard:
    """`cells` are one of a whole column's `shard_rows`."""
    return cache.get(*_entry(kind, cells))


def find_unreadable(cache: Cache, spec: Input, cells: list[Cell], mapper: Mapper = map) -> Problems:
    """Fill the cache, and list every row that cannot be decoded."""
    shards = shard_rows(len(cells))
    found = mapper(partial(_fill, cache, spec), [cells[rows] for rows in shards])
    return {
        rows.start + at: messages
        for rows, problems in zip(shards, found, strict=True)
        for at, messages in problems.items()
    }


def shard_key(kind: Kind, cells: list[Cell]) -> str:
    settings = kind.spec.model_dump(include={"kind", *kind.decoding})
    return digest(settings, [cell.digest for cell in cells])


def decode_cell(kind: Kind, cell: Cell, *, training: bool) -> np.ndarray:
    if not cell.value:
        return kind.blank(training=training)
    if not kind.is_file:
        return kind.decode(Recording(cell.value), training=training)
    with open_media(cell.value) as file:
        return kind.decode(Recording(file, cell.start, cell.end), training=training)


def _entry(kind: Kind, cells: list[Cell]) -> tuple[str, Callable[[], Shard]]:
    return shard_key(kind, cells), partial(_decode, kind, cells)


def _fill(cache: Cache, spec: Input, cells: list[Cell]) -> Problems:
    kind = kind_of(spec)
    try:
        if kind.is_file:
            decoded_shard(cache, kind, cells)
        else:
            _decode(kind, cells)
    except UnreadableRows as error:
        return error.problems
    return {}


def _decode(kind: Kind, cells: list[Cell]) -> Shard:
    problems: Problems = {}

    def decode(at: int) -> np.ndarray:
        try:
            return decode_cell(kind, cells[at], training=True)
        except InputError as error:
            problems[at] = [str(error)]
            return kind.blank(training=True)

    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:  # the decoders release the GIL
        pieces = list(pool.map(decode, range(len(cells))))
    if problems:
        raise UnreadableRows(problems)
    return Shard(np.concatenate(pieces), np.array([len(piece) for piece in pieces]))
