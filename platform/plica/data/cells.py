"""The manifest's input cells: where each recording is, and a digest of what it holds."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from upath import UPath

from plica.data.table import to_numbers
from plica.errors import InputError
from plica.storage import digest, is_local, locate
from plica.study.load import Source

Problems = dict[int, list[str]]
"""What is wrong with each bad row, by its position."""


@dataclass(frozen=True, slots=True)
class Cell:
    value: str
    """An absolute path or URL, or a report. Empty where the input is missing."""
    start: float | None = None
    end: float | None = None
    digest: str = ""


def columns_of(sources: Mapping[str, Source]) -> list[str]:
    named = [(source.column, source.start, source.end) for source in sources.values()]
    return [column for columns in named for column in columns if column]


def read_cells(
    table: pd.DataFrame, source: Source, manifest: UPath, problems: Problems
) -> list[Cell]:
    """One input's cells. Bad ones are added to `problems`."""
    folder = folder_of(manifest)
    starts, ends = (_seconds(table, column, problems) for column in (source.start, source.end))
    cells = []
    for at, value in enumerate(table[source.column]):
        if not value and not source.optional:
            problems.setdefault(at, []).append(
                f"{source.column} is empty. Fill it, or train with modality_dropout."
            )
        elif value and source.is_file:
            value = media_location(value, folder)
        cells.append(Cell(value, starts[at], ends[at]))
    return cells


def folder_of(manifest: UPath) -> str:
    return (manifest.parent.path if is_local(manifest) else str(manifest.parent)).rstrip("/")


def media_location(cell: str, folder: str) -> str:
    path = cell.replace("\\", "/")
    return path if "://" in path or path.startswith("/") else f"{folder}/{path}"


def with_digests(cells: list[Cell], source: Source, problems: Problems) -> list[Cell]:
    """Read every file once, so that results and caches follow content and not names."""

    def file_digest(location: str) -> str | InputError:
        try:
            with open_media(location) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except InputError as error:
            return error

    contents: dict[str, str | InputError] = {cell.value: cell.value for cell in cells}
    if source.is_file:
        files = [location for location in contents if location]
        with ThreadPoolExecutor(8) as pool:
            contents.update(zip(files, pool.map(file_digest, files), strict=True))
    digested = []
    for at, cell in enumerate(cells):
        content = contents[cell.value]
        if isinstance(content, InputError):
            problems.setdefault(at, []).append(str(content))
        key = digest(str(content), cell.start, cell.end) if cell.value else ""
        digested.append(replace(cell, digest=key))
    return digested


@contextmanager
def open_media(location: str) -> Iterator[Any]:
    """A seekable binary file whose `name` errors can quote."""
    try:
        if "://" in location:
            file: Any = locate(location).open("rb")
            file.name = location
        elif Path(location).exists() and not Path(location).is_file():
            raise InputError(f"{location}: this is not a file")
        else:
            file = Path(location).open("rb")  # noqa: SIM115
    except (OSError, ValueError) as error:
        raise InputError(f"{location}: {getattr(error, 'strerror', '') or 'not found'}") from None
    with file:
        yield file


def _seconds(table: pd.DataFrame, column: str | None, problems: Problems) -> list[float | None]:
    if column is None:
        return [None] * len(table)
    numbers = to_numbers(table[column]).tolist()
    for at, (text, number) in enumerate(zip(table[column], numbers, strict=True)):
        if text and not 0 <= number < math.inf:
            problems.setdefault(at, []).append(f"{column} is {text!r}: give it in seconds")
    return [number if 0 <= number < math.inf else None for number in numbers]
