"""Read a table as people save it. Every cell stays text, so `007` and `None` survive."""

import csv
import io
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any
from zipfile import BadZipFile

import pandas as pd
from upath import UPath

from plica.errors import InputError, suggest
from plica.storage import Location, locate

MAX_BYTES = 1_000_000_000
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30

Row = tuple[int, list[str]]
"""A line number, as an editor shows it, and that line's cells."""


def read_table(
    location: Location,
    columns: Collection[str] = (),
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """A CSV, XLSX or Parquet table, indexed by line number, without its empty rows.

    `columns` must be present, in any letter case, and come back spelled as given.
    """
    path = locate(location)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError("is over 1 GB, so it is not a manifest")
        rows = _read_rows(path, columns, encoding, sheet)
        return _frame([(line, cells) for line, cells in rows if any(cells)], columns)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or 'no such file'}") from None
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def loosely(text: str) -> str:
    """The form in which two spellings of one name or label are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def to_numbers(cells: pd.Series) -> pd.Series:
    """Cells as floats, with a decimal point or comma. Anything else is NaN."""
    return pd.to_numeric(cells.str.normalize("NFKC").str.replace(",", "."), errors="coerce")


def _read_rows(
    path: UPath, columns: Collection[str], encoding: str, sheet: str | None
) -> Iterable[Row]:
    content = path.read_bytes()
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            return _workbook_rows(content, columns, sheet)
        case ".parquet":
            return _parquet_rows(content)
        case ".xls" | ".ods" | ".numbers":
            raise InputError("this kind of spreadsheet is not read. Save it as XLSX or CSV.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {encoding} text. Save the table as CSV UTF-8, or name its "
            "encoding in data.encoding or --encoding (such as cp1252, cp949, gbk or utf-16)."
        ) from None
    except LookupError:
        raise InputError(f"data.encoding: there is no encoding {encoding!r}") from None

    def fit(delimiter: str) -> tuple[int, int]:
        top = list(islice(_csv_rows(text, delimiter, strict=False), _HEADER_WITHIN))
        named = max((_named(cells, columns) for _, cells in top), default=0)
        return named, len(top[_header_position(top, columns)][1]) if top else 0

    return _csv_rows(text, max(_DELIMITERS, key=fit), strict=True)


def _csv_rows(text: str, delimiter: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # An unclosed quote swallows the rows below it, which would go unnoticed.
            swallowed = reader.line_num > line and cells[-1].endswith(("\n", "\r"))
            if strict and swallowed and cells[-1].count(delimiter) >= len(cells) - 1 > 0:
                raise csv.Error("a quote is never closed")
            if any(cleaned := [_text(cell) for cell in cells]):
                yield line, cleaned
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"line {line}: {error}") from None


def _workbook_rows(content: bytes, columns: Collection[str], sheet: str | None) -> list[Row]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(content), data_only=True)
    except (BadZipFile, KeyError):
        raise InputError("is damaged, protected by a password, or not an XLSX file") from None
    if sheet is not None and sheet not in book.sheetnames:
        raise InputError(f"data.sheet: no sheet {sheet!r}. {suggest(sheet, book.sheetnames)}")
    sheets = {}
    for page in [book[sheet]] if sheet else book.worksheets:
        rows = [[_cell_text(cell) for cell in row] for row in page.iter_rows()]
        for merged in page.merged_cells.ranges:  # a cell merged downwards holds for all its rows
            for line in range(merged.min_row, merged.max_row):
                rows[line][merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        if any(map(any, rows)):
            sheets[page.title] = list(enumerate(rows, 1))
    fitting = [
        title
        for title, rows in sheets.items()
        if any(_named(cells, columns) == len(set(columns)) for _, cells in rows[:_HEADER_WITHIN])
    ]
    if len(fitting) > 1:
        raise InputError(
            f"several sheets fit ({', '.join(fitting)}). Name one in data.sheet, or save it alone."
        )
    return sheets[fitting[0]] if fitting else next(iter(sheets.values()), [])


def _cell_text(cell: Any) -> str:
    text = _text(cell.value)
    shows_leading_zeros = text.isdigit() and set(cell.number_format) == {"0"}
    return text.zfill(len(cell.number_format)) if shows_leading_zeros else text


def _parquet_rows(content: bytes) -> list[Row]:
    from pyarrow import ArrowException, parquet

    try:
        table = parquet.read_table(io.BytesIO(content))
    except ArrowException:
        raise InputError("is damaged, or not a Parquet file") from None
    body = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [(line, [_text(c) for c in row]) for line, row in enumerate([table.column_names, *body])]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    return "" if value is None else str(value).replace("\r\n", "\n").strip().strip("\ufeff\u200b")


def _named(cells: list[str], columns: Collection[str]) -> int:
    present = set(map(loosely, cells))
    return sum(loosely(column) in present for column in set(columns))


def _header_position(rows: list[Row], columns: Collection[str]) -> int:
    """The first row that names the most columns or, failing that, is nearly as full as any."""
    top = [cells for _, cells in rows[:_HEADER_WITHIN]]
    filled = [sum(map(bool, cells)) for cells in top]
    ranks = [
        (_named(cells, columns), 2 * count > max(filled))
        for cells, count in zip(top, filled, strict=True)
    ]
    return ranks.index(max(ranks))


def _frame(rows: list[Row], columns: Collection[str]) -> pd.DataFrame:
    if not rows:
        raise InputError("is empty")
    position = _header_position(rows, columns)
    header, body = rows[position][1], rows[position + 1 :]
    keys = [loosely(name) for name in header]
    for column in columns:
        if loosely(column) not in keys:
            raise InputError(f"no column {column!r}. {suggest(column, filter(None, header))}")
        if keys.count(loosely(column)) > 1:
            raise InputError(f"two columns are named {column!r}. Rename one.")
    body = [(line, cells) for line, cells in body if cells != header]  # tables pasted together
    if not body:
        raise InputError("has a header but no rows")
    named = max(at + 1 for at, name in enumerate(header) if name)
    for line, cells in body:
        if len(cells) < named or any(cells[named:]):
            raise InputError(
                f"line {line} has {len(cells)} cells but the header names {named}. Give every "
                "column a name and a cell, and put quotes around a cell that holds the separator."
            )
    wanted = {loosely(column) for column in columns}
    places = {column: keys.index(loosely(column)) for column in columns}
    places |= {name: at for at, name in enumerate(header) if name and keys[at] not in wanted}
    return pd.DataFrame(
        {
            name: [cells[at] for _, cells in body]
            for name, at in sorted(places.items(), key=lambda place: place[1])
        },
        index=pd.Index([line for line, _ in body], name="line"),
        dtype="str",
    )
