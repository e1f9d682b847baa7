"""Generated cohorts for the demo and the tests. They are drawings, and no clinical evidence."""

import csv
import os
from pathlib import Path

import numpy as np

from plica.errors import InputError, suggest
from plica.synthetic import carcinoma, dysphagia, paralysis, sulcus
from plica.synthetic.people import enrol

COHORTS = {"paralysis": paralysis, "sulcus": sulcus, "carcinoma": carcinoma, "dysphagia": dysphagia}


def generate(
    name: str, folder: str | os.PathLike[str], *, subjects: int | None = None, seed: int = 0
) -> Path:
    """Write the named cohort's files into `folder`, and return the path of its manifest."""
    if name not in COHORTS:
        raise InputError(f"There is no generated cohort {name!r}. {suggest(name, COHORTS)}")
    cohort = COHORTS[name]
    count = cohort.SUBJECTS if subjects is None else subjects
    if count < 1:
        raise InputError(f"A cohort needs at least one subject, not {count}.")
    root = Path(folder)
    (root / "media").mkdir(parents=True, exist_ok=True)
    rows = [
        {"subject": person.id, "sex": person.sex, "age": person.age, **row, "synthetic": "yes"}
        for person in enrol(cohort.CLASSES, count, np.random.default_rng(seed))
        for row in cohort.examine(person, root)
    ]
    manifest = root / "manifest.csv"
    with manifest.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return manifest
