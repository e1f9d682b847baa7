"""What is known about each row apart from its recording and its labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plica.audit import names
from plica.audit.measured import file_properties
from plica.data.cache import Cache
from plica.data.cells import columns_of
from plica.data.cohort import Cohort
from plica.data.labels import label_key, one_spelling
from plica.data.table import to_numbers
from plica.study.load import StudyFile

FEW_VALUES = 5
"""A column of numbers with no more values than this holds codes, not measurements."""
_MOSTLY = 0.9


@dataclass(frozen=True)
class Covariate:
    name: str
    cells: pd.Series
    """Text, for every row of the cohort."""
    numbers: np.ndarray | None
    """Where it is a measurement or a date (in years). NaN where missing."""
    is_circumstance: bool
    """Known to say who was recorded, where or how, and so never to restate a label."""
    input: str | None = None
    """The input whose files have this property. None for a column of the manifest."""

    @property
    def title(self) -> str:
        return f"the {self.name.replace('_', ' ')} of {self.input}" if self.input else self.name


def read_covariates(
    table: pd.DataFrame, loaded: StudyFile, cohort: Cohort, cache: Cache
) -> list[Covariate]:
    """The manifest's other columns but for ids, and the files' properties, where they vary."""
    study = loaded.study
    taken = {study.data.subject, study.data.case, *columns_of(loaded.sources)}
    taken |= {study.validation.column, getattr(study.validation.test, "column", None)}
    taken |= {task.column for task in study.tasks.values()}
    subjects = pd.factorize(cohort.subjects)[0]
    covariates = []
    for name in (str(name) for name in table if name not in taken):
        cells = table[name].reset_index(drop=True)
        numbers = _as_numbers(cells)
        known = names.suggests(name, names.CIRCUMSTANCE) or (
            name in study.data.subgroups and not names.suggests(name, names.DIAGNOSIS)
        )
        if not _is_id(name, cells, numbers, subjects, known):
            covariates.append(Covariate(name, one_spelling(cells), numbers, known))
    for input_name, source in loaded.sources.items():
        if source.is_file:
            for key, cells in file_properties(source.kind, cohort.cells[input_name], cache).items():
                covariates.append(Covariate(str(key), cells, _as_numbers(cells), True, input_name))
        else:
            given = pd.Series(["yes" if cell.value else "no" for cell in cohort.cells[input_name]])
            covariates.append(Covariate("presence", given, None, True, input_name))
    return [covariate for covariate in covariates if covariate.cells.nunique() > 1]


def _as_numbers(cells: pd.Series) -> np.ndarray | None:
    numbers = to_numbers(cells).replace([np.inf, -np.inf], np.nan)
    if numbers.isna().all():
        dated = cells.where(cells.str.match(r"\d{4}-\d\d-\d\d"))
        dates = pd.to_datetime(dated.str[:10], format="%Y-%m-%d", errors="coerce")
        numbers = dates.dt.year + (dates.dt.day_of_year - 1) / 366
    # A few cells of text, such as `NA` or `>89`, do not make a column of ages a column of codes.
    unreadable = cells[numbers.isna() & (cells != "")]
    readable = unreadable.nunique() <= 2 or numbers.count() >= _MOSTLY * (cells != "").sum()
    return numbers.to_numpy(float) if readable and numbers.nunique() > FEW_VALUES else None


def _is_id(
    name: str, cells: pd.Series, numbers: np.ndarray | None, subjects: np.ndarray, known: bool
) -> bool:
    """Whether most values belong to one subject each, without measuring anything."""
    filled = (cells != "").to_numpy()
    owners = pd.Series(subjects[filled]).groupby(cells[filled].to_numpy()).nunique()
    personal = (owners == 1).sum() / max(len(set(subjects[filled])), 1)
    if numbers is None:
        return personal > 0.5 and len(owners) > 2 * FEW_VALUES
    if personal < _MOSTLY:
        return False
    values = np.unique(numbers[~np.isnan(numbers)])
    counts_up = np.median(np.diff(values)) == 1
    codes = cells[filled].map(label_key).str.fullmatch(r"\d{5,}").all()
    if known:  # such as a hospital number, or a phone's
        is_place = names.suggests(name, names.SITE | names.DEVICE)
        return bool(names.suggests(name, names.NUMBERING) or (codes and is_place))
    return bool(counts_up or codes or names.suggests(name, names.NUMBERING | names.SUBJECT))
