"""What training needs to know about each row of a manifest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plica.data.cells import Cell
from plica.data.labels import MASKED, encode, find_classes, mirrored_classes
from plica.data.manifest import Manifest
from plica.errors import InputError, StudyError
from plica.storage import digest
from plica.study.load import StudyFile
from plica.study.settings import Settings


@dataclass(frozen=True)
class Cohort:
    rows: np.ndarray
    subjects: np.ndarray
    cases: np.ndarray
    cells: dict[str, list[Cell]]
    classes: dict[str, list[str]]
    labels: dict[str, np.ndarray]
    """Positions among the classes, or MASKED."""
    mirrors: dict[str, np.ndarray] | None
    """For each task, the class that a flip turns each class into. None forbids flips."""

    def fingerprint(self) -> str:
        return digest(
            self.rows.tolist(),
            self.cases.tolist(),
            {name: [cell.digest for cell in cells] for name, cells in self.cells.items()},
            self.classes,
            {task: labels.tolist() for task, labels in self.labels.items()},
        )

    def mirrors_in(self, settings: Settings) -> dict[str, np.ndarray] | None:
        """None if this trial does not flip."""
        return None if settings.training.flip == "none" else self.mirrors

    def label_names(self, task: str) -> pd.Series:
        """By manifest row; missing where masked."""
        names = np.array([*self.classes[task], None], dtype=object)
        return pd.Series(names[self.labels[task]], index=self.rows, dtype="str")


def form_cohort(manifest: Manifest, loaded: StudyFile) -> Cohort:
    tasks = {name: loaded.study.tasks[name] for name in loaded.trained_tasks}
    cells = {name: manifest.table[task.column] for name, task in tasks.items()}
    classes = {name: find_classes(cells[name], name, task) for name, task in tasks.items()}
    labels = {name: encode(cells[name], classes[name]) for name in tasks}
    for name, task in tasks.items():
        check_cases(manifest, task.column, labels[name])
    rows, subjects, cases = manifest.rows, manifest.subjects, manifest.cases
    return Cohort(rows, subjects, cases, manifest.cells, classes, labels, _mirrors(loaded, classes))


def check_cases(manifest: Manifest, column: str, labels: np.ndarray) -> None:
    labelled = labels != MASKED
    distinct = pd.Series(labels[labelled]).groupby(manifest.cases[labelled]).nunique()
    if len(mixed := distinct.index[distinct > 1]):
        lines = manifest.table.index[manifest.cases == mixed[0]].astype(str)
        raise InputError(
            f"{manifest.path.name}: in {len(mixed)} case(s) the rows disagree on {column}, as on "
            f"lines {', '.join(lines[:10])}. Give each case one label, or remove data.case."
        )


def _mirrors(loaded: StudyFile, classes: dict[str, list[str]]) -> dict[str, np.ndarray] | None:
    mirror = loaded.study.mirror
    if mirror is None or not loaded.may_flip:
        return None
    mirrors = {name: mirrored_classes(name, labels, mirror) for name, labels in classes.items()}
    for name, twins in mirrors.items():
        # A misspelt word would otherwise flip the picture and keep its side.
        if loaded.study.tasks[name].mirror and (twins == np.arange(len(twins))).all():
            raise StudyError(
                f"tasks.{name}.mirror: none of its words is in a label: {', '.join(classes[name])}"
            )
    return mirrors
