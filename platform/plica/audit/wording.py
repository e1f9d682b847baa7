"""Reports that name the diagnosis, from which a model would learn only to read."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from plica.audit.covariates import Covariate
from plica.audit.names import DISEASES, words_of
from plica.audit.target import Target
from plica.data.cohort import Cohort
from plica.data.decoded import decode_cell
from plica.kinds import kind_of
from plica.study.inputs import TextInput
from plica.study.load import StudyFile

_ANSWERS = {"yes", "true", "positive", "present", "no", "false", "negative", "absent", "none"}
_EVERYDAY = _ANSWERS | {"other", "others", "non", "not", "and", "with", "without", "the", "label"}
_ALSO_DESCRIBE = {"normal", "healthy", "control", "abnormal", "left", "right", "vocal", "fold"}
_FEWEST_MENTIONS = 2
_TIMES_AS_OFTEN = 3
_GIVEAWAY = (0.9, 0.05)
"""A word is a label by another name if this share of a class has it, and this share of the rest."""
_FEWEST_FOR_GIVEAWAY = 10
_MOST_WORDS = 12


def find_label_in_text(
    name: str, loaded: StudyFile, cohort: Cohort, target: Target, restating: list[Covariate]
) -> list[dict[str, Any]]:
    mask, reports = _reports(name, loaded, cohort, target)
    labels = target.labels[target.firsts]
    column = loaded.study.tasks[target.task].column
    mentions: dict[str, np.ndarray] = {}
    for at in range(len(target.classes)):
        own = labels == at
        named = _names_of_class(target, at, column)
        hinted = _words_of_diagnoses(restating, target, at) | _giveaways(reports, own)
        for word in sorted(named | hinted):
            start = f" {word}" if word.isascii() else word
            found = reports.str.contains(start, regex=False).to_numpy()
            if found[own].sum() < _FEWEST_MENTIONS or own.all():
                continue
            # The disease's own name leaks even where all reports hold it, through a "no" before it.
            certain = word in named and word not in _ALSO_DESCRIBE
            if certain or found[own].mean() >= _TIMES_AS_OFTEN * found[~own].mean():
                mentions[word] = found
    stems = [w for w in mentions if not any(w != s and w.startswith(s) for s in mentions)]
    words = sorted(stems, key=lambda word: -mentions[word].sum())[:_MOST_WORDS]
    if not words:
        return []
    subjects = target.subjects[target.firsts]
    leaking = len(set(subjects[np.any([mentions[word] for word in words], axis=0)]))
    message = (
        f"The reports of {leaking} of {len(set(subjects))} subjects give {target.task} away, so "
        "the model can read the answer. Unless reports will say the same before the diagnosis "
        f"is known, set inputs.{name}.mask to [{', '.join([*mask, *words])}], and add any synonyms."
    )
    place = {"task": target.task, "input": name, "column": loaded.sources[name].column}
    return [{"kind": "label_in_text", **place, "words": words, "message": message}]


def _reports(
    name: str, loaded: StudyFile, cohort: Cohort, target: Target
) -> tuple[list[str], pd.Series]:
    """The shortest mask of any trial, and under it the words of each of `target.people`."""
    specs = [point.settings.inputs.get(name) for point in loaded.variants]
    spec = min((s for s in specs if isinstance(s, TextInput)), key=lambda spec: len(spec.mask))
    kind, cells = kind_of(spec), [cohort.cells[name][row] for row in target.rows]
    distinct = {cell.value: cell for cell in cells}
    masked = {text: decode_cell(kind, cell, training=False)[0] for text, cell in distinct.items()}
    texts: list[set[str]] = [set() for _ in target.firsts]
    for person, cell in zip(target.people, cells, strict=True):
        texts[person].add(masked[cell.value])
    # A space goes wherever a mask sees the start of a word.
    joined = (" ".join(re.findall(r"[a-z]+|[^\W\d_a-z]+", " ".join(t).lower())) for t in texts)
    return spec.mask, pd.Series([f" {text}" for text in joined], dtype="str")


def _names_of_class(target: Target, at: int, column: str) -> set[str]:
    words = set(words_of(target.classes[at]))
    if words <= _ANSWERS and at == len(target.classes) - 1:  # as in `leukoplakia: yes`
        words = {*words_of(column), *words_of(target.task)}
    words = {word for word in words - _EVERYDAY if len(word) > 2 or not word.isascii()}
    families = [f for f in DISEASES if any(stem in word for stem in f for word in words)]
    return words.union(*families)


def _words_of_diagnoses(restating: list[Covariate], target: Target, at: int) -> set[str]:
    """Words with which columns such as `histopathology` describe several subjects of a class."""
    rows = target.rows[target.firsts][target.labels[target.firsts] == at]
    counts: Counter[str] = Counter()
    for column in restating:
        for value, count in column.cells.iloc[rows].value_counts().items():
            counts.update(dict.fromkeys(words_of(str(value).lower()), count))
    common = {word for word, count in counts.items() if count >= _FEWEST_MENTIONS}
    return {word for word in common - _EVERYDAY if len(word) > 2 or not word.isascii()}


def _giveaways(reports: pd.Series, own: np.ndarray) -> set[str]:
    if min(own.sum(), (~own).sum()) < _FEWEST_FOR_GIVEAWAY:
        return set()
    common = Counter(word for text in reports[own] for word in set(text.split()))
    most, few = _GIVEAWAY
    words = {word for word, count in common.items() if count >= most * own.sum()}
    others = Counter(word for text in reports[~own] for word in words.intersection(text.split()))
    return {word for word in words if len(word) > 1 and others[word] <= few * (~own).sum()}
