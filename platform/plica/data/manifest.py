"""The rows of a study's manifest, filtered and with their faults listed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from upath import UPath

from plica.data.cells import Cell, Problems, columns_of, read_cells, with_digests
from plica.data.labels import label_key, one_spelling
from plica.data.table import read_table, to_numbers
from plica.errors import InputError, StudyError, suggest
from plica.study.load import Source, StudyFile
from plica.study.schema import Data, Range, Study, TestColumn

_LISTED = 200


@dataclass(frozen=True)
class Manifest:
    path: UPath
    table: pd.DataFrame
    """Every column, as text, indexed by line number."""
    rows: np.ndarray
    """Each row's 0-based number among the manifest's data rows."""
    subjects: np.ndarray
    cases: np.ndarray
    cells: dict[str, list[Cell]]
    problems: Problems
    dropped: int = 0

    def add_problems(self, problems: Problems) -> None:
        for at, messages in problems.items():
            self.problems.setdefault(at, []).extend(messages)

    def take(self, kept: np.ndarray) -> "Manifest":
        """The rows at these positions, which have no problems."""
        return replace(
            self,
            table=self.table.iloc[kept],
            rows=self.rows[kept],
            subjects=self.subjects[kept],
            cases=self.cases[kept],
            cells={name: [cells[at] for at in kept] for name, cells in self.cells.items()},
            problems={},
        )

    def without_bad_rows(self, policy: str) -> "Manifest":
        if not self.problems:
            return self
        kept = np.setdiff1d(np.arange(len(self.rows)), list(self.problems))
        if policy == "drop" and len(kept):
            return replace(self.take(kept), dropped=self.dropped + len(self.problems))
        lines = [
            f"  line {self.table.index[at]}: {message}"
            for at in sorted(self.problems)
            for message in dict.fromkeys(self.problems[at])
        ]
        if len(lines) > _LISTED:
            lines[_LISTED:] = [f"  ... and {len(lines) - _LISTED} more"]
        raise InputError(
            f"{self.path.name}: {len(self.problems)} of {len(self.rows)} rows cannot be used. "
            "Mend them, or set data.bad_rows to drop.\n" + "\n".join(lines)
        )


def read_study_manifest(loaded: StudyFile) -> Manifest:
    study = loaded.study
    return read_manifest(loaded.manifest, study.data, loaded.sources, _other_columns(study))


def read_manifest(
    path: UPath, data: Data, sources: Mapping[str, Source], others: list[str]
) -> Manifest:
    """`others` are further columns that must be present."""
    named = [data.subject, *filter(None, [data.case]), *columns_of(sources), *data.where, *others]
    table = read_table(path, named, encoding=data.encoding, sheet=data.sheet)
    rows = np.flatnonzero(_selected(table, data))
    table = table.iloc[rows]
    problems: Problems = {}
    for column in filter(None, (data.subject, data.case)):
        for at in np.flatnonzero(table[column] == ""):
            problems.setdefault(int(at), []).append(f"{column} is empty")
    subjects = _subjects(table[data.subject], path)
    # An examination's number may repeat from one subject to the next.
    within = one_spelling(table[data.case]) if data.case else rows.astype(str)
    cells = {
        name: with_digests(read_cells(table, source, path, problems), source, problems)
        for name, source in sources.items()
    }
    for position, row in enumerate(zip(*cells.values(), strict=True)):
        if not any(cell.value for cell in row):
            problems.setdefault(position, ["every input is empty"])
    cases = (subjects + "/" + within).to_numpy(object)
    return Manifest(path, table, rows, subjects.to_numpy(object), cases, cells, problems)


def _other_columns(study: Study) -> list[str]:
    test = study.validation.test
    optional = [study.validation.column, test.column if isinstance(test, TestColumn) else None]
    labels = [task.column for task in study.tasks.values()]
    return [*labels, *study.data.stratify, *study.data.subgroups, *filter(None, optional)]


def _selected(table: pd.DataFrame, data: Data) -> np.ndarray:
    kept = np.ones(len(table), bool)
    for column, wanted in data.where.items():
        if isinstance(wanted, Range):
            numbers = to_numbers(table[column])
            unreadable = table[column][numbers.isna() & (table[column] != "")]
            if len(unreadable):
                raise InputError(
                    f"data.where.{column}: line {unreadable.index[0]} holds "
                    f"{unreadable.iloc[0]!r}, which is not a number"
                )
            low = -np.inf if wanted.min is None else wanted.min
            high = np.inf if wanted.max is None else wanted.max
            kept &= numbers.between(low, high).to_numpy()
            continue
        keys = table[column].map(label_key)
        for value in wanted:
            if label_key(value) not in set(keys):
                known = sorted(set(table[column]))[:20]
                raise StudyError(
                    f"data.where.{column}: no row has {value!r}. {suggest(value, known)}"
                )
        kept &= keys.isin([label_key(value) for value in wanted]).to_numpy()
    if not kept.any():
        raise StudyError("data.where: no row meets every condition")
    return kept


def _subjects(cells: pd.Series, path: UPath) -> pd.Series:
    subjects = one_spelling(cells)
    seen: dict[str, str] = {}
    for name in subjects.unique():
        if name.isdigit() and (twin := seen.setdefault(name.lstrip("0"), name)) != name:
            raise InputError(
                f"{path.name}: subjects {twin!r} and {name!r} may be one person whose leading "
                "zeros were lost. Spell them alike, or rename one."
            )
    return subjects
