"""Score a bundle on data that had no part in making it."""

from typing import Any

import numpy as np
import pandas as pd

from plica.data.cohort import check_cases
from plica.data.decoded import UnreadableRows
from plica.data.labels import MASKED, encode, one_spelling
from plica.data.manifest import Manifest, read_manifest
from plica.errors import InputError
from plica.inference.predictor import load
from plica.inference.table import predict_cells
from plica.report.summary import as_json
from plica.runs.bundle import Bundle, BundleRecord
from plica.stats.describe import describe_fixed_model
from plica.stats.intervals import LEVEL
from plica.storage import Location, locate
from plica.study.load import Overrides, overridden
from plica.study.schema import Data
from plica.study.section import Section, validate
from plica.workflows.requests import sources_of


class _Reading(Section):
    data: Data


def evaluate(bundle: Location, data: Location, overrides: Overrides = ()) -> dict[str, Any]:
    """The manifest has the study's columns. `overrides` change its `data` block."""
    record = Bundle(bundle).read()
    reading = validate(_Reading, overridden({"data": record.data.model_dump()}, overrides)).data
    others = [*record.label_columns.values(), *reading.subgroups]
    manifest = read_manifest(locate(data), reading, sources_of(record), others)
    _find_unknown_labels(manifest, record)
    manifest = manifest.without_bad_rows(reading.bad_rows)
    predictor = load(bundle)
    while True:
        labels = {task: _label_names(manifest, record, task) for task in record.classes}
        try:
            probabilities = predict_cells(predictor, manifest.cells)
            break
        except UnreadableRows as error:  # damage shows only when a file is decoded
            manifest.add_problems(error.problems)
            manifest = manifest.without_bad_rows(reading.bad_rows)
    rows = {"row": manifest.rows, "subject": manifest.subjects, "case": manifest.cases}
    table = pd.concat(
        pd.DataFrame(rows | {"task": task, "label": labels[task], "probabilities": list(values)})
        for task, values in probabilities.items()
    ).assign(trial="", repeat=0, fold=0)
    groups = manifest.table[reading.subgroups].apply(one_spelling).set_axis(manifest.rows)
    scores = {
        "model": {"name": record.name, "version": record.version, "synthetic": record.synthetic},
        "method": "external",
        "unit": "case" if reading.case else "row",
        "subjects": len(set(manifest.subjects)),
        "dropped_rows": manifest.dropped,
        "level": LEVEL,
        "tasks": describe_fixed_model(table, record.classes, record.decoder, groups),
    }
    return as_json(scores)


def _find_unknown_labels(manifest: Manifest, record: BundleRecord) -> None:
    for task, column in record.label_columns.items():
        cells, classes = manifest.table[column], record.classes[task]
        unknown = np.flatnonzero((encode(cells, classes) == MASKED) & (cells != ""))
        known = ", ".join(classes)
        manifest.add_problems(
            {int(at): [f"{column} is {cells.iloc[at]!r}, not one of {known}"] for at in unknown}
        )


def _label_names(manifest: Manifest, record: BundleRecord, task: str) -> np.ndarray:
    column, classes = record.label_columns[task], record.classes[task]
    labels = encode(manifest.table[column], classes)
    if (labels == MASKED).all():
        raise InputError(f"{manifest.path.name}: {column} is empty, so there is nothing to score")
    check_cases(manifest, column, labels)
    return np.array([*classes, None], dtype=object)[labels]
