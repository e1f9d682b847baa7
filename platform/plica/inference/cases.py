"""Decode what one request holds."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from plica.data.cache import each_piece
from plica.data.cells import Cell
from plica.data.decoded import decode_cell
from plica.errors import InputError, suggest
from plica.kinds import kind_of
from plica.kinds.kind import Kind, Recording
from plica.study.settings import Settings

MAX_ROWS = 1000


@dataclass(frozen=True)
class Decoded:
    """What `CaseReader.decode` gave for a value."""

    pieces: np.ndarray | None


Value = str | os.PathLike[str] | bytes | BinaryIO | Cell | Decoded | None
"""A file as a path, bytes or an open file; a report as a string."""
Request = Mapping[str, Value | Sequence[Value]]
"""A value for each input, or several to average, such as an examination's frames."""


@dataclass(frozen=True)
class Case:
    """A case's examples, along axis 0 of each array."""

    pieces: dict[str, np.ndarray]
    present: np.ndarray
    """Examples x encoders."""
    shares: np.ndarray
    """Each example's share of the answer: rows count the same, and so do a row's pieces."""


class CaseReader:
    def __init__(self, settings: Settings) -> None:
        self.kinds = {name: kind_of(spec) for name, spec in settings.inputs.items()}
        self.encoded = settings.encoded

    def kind(self, name: str) -> Kind:
        if name not in self.kinds:
            raise InputError(f"this model has no input {name!r}. {suggest(name, self.kinds)}")
        return self.kinds[name]

    def read(self, request: Request) -> Case:
        for name in request:
            self.kind(name)
        values = {name: as_list(request.get(name)) for name in self.kinds}
        rows = max(map(len, values.values()))
        if rows > MAX_ROWS:
            raise InputError(f"a case may hold up to {MAX_ROWS} values of an input, not {rows}")
        if any(len(given) not in (1, rows) for given in values.values()):
            raise InputError(f"give each input once, or {rows} times like the others")
        decoded = {
            name: [self.decode(name, value) for value in given] * (rows // len(given))
            for name, given in values.items()
        }
        present = np.array([[p is not None for p in decoded[name]] for name in self.encoded]).T
        if not present.any(axis=1).all():
            raise InputError(f"give at least one of the inputs: {', '.join(self.encoded)}")
        filled = {
            name: [self.kinds[name].blank(training=False) if p is None else p for p in own]
            for name, own in decoded.items()
        }
        counts = np.max([[len(pieces) for pieces in own] for own in filled.values()], axis=0)
        row_of, numbers = each_piece(np.arange(rows), counts)
        pieces = {
            name: np.concatenate(
                [own[row][[n % len(own[row])]] for row, n in zip(row_of, numbers, strict=True)]
            )
            for name, own in filled.items()
        }
        return Case(pieces, present[row_of].astype(np.float32), 1 / (rows * counts[row_of]))

    def made_up(self, examples: int) -> Case:
        """A case of noise, to warm a model up or to compare two ways of running it."""
        rng = np.random.default_rng(examples)
        pieces = {
            name: np.concatenate([_noise(kind, at, rng) for at in range(examples)])
            for name, kind in self.kinds.items()
        }
        present = np.ones((examples, len(self.encoded)), np.float32)
        return Case(pieces, present, np.full(examples, 1 / examples))

    def decode(self, name: str, value: Any) -> np.ndarray | None:
        """The value's pieces, or None if it is missing and may be."""
        if isinstance(value, Decoded):
            return value.pieces
        kind = self.kind(name)
        if isinstance(value, str | os.PathLike) and (kind.is_file or isinstance(value, str)):
            value = Cell(os.fspath(value) if kind.is_file else os.fspath(value).strip())
        if value is None or (isinstance(value, Cell) and not value.value):
            if kind.spec.modality_dropout == 0:
                raise InputError(f"the input {name!r} is missing, and this model needs it")
            return None
        if isinstance(value, Cell):
            return decode_cell(kind, value, training=False)
        return kind.decode(Recording(as_file(kind, name, value)), training=False)


def _noise(kind: Kind, at: int, rng: np.random.Generator) -> np.ndarray:
    blank = kind.blank(training=False)
    if blank.dtype == object:
        words = ["left", "vocal", "fold", "is", "smooth", "声带"]
        return np.array([" ".join(rng.choice(words, 2 + 6 * at**5))], dtype=object)
    if blank.dtype == np.uint8:
        return rng.integers(rng.integers(64, 256), size=blank.shape, dtype=np.uint8)
    return rng.normal(0, 0.05, blank.shape).astype(blank.dtype)


def as_list(value: Any) -> list[Any]:
    return (list(value) or [None]) if isinstance(value, list | tuple) else [value]


def as_file(kind: Kind, name: str, value: Any) -> BinaryIO:
    if not kind.is_file:
        raise InputError(f"the input {name!r} takes text, not a file")
    if isinstance(value, bytes):
        value = io.BytesIO(value)
        value.name = name
    if not hasattr(value, "read"):
        raise InputError(f"the input {name!r} takes a path, bytes or an open file")
    return value
