"""Tell columns that say the label again, such as `diagnosis`, from those that might confound it."""

from typing import Any

import numpy as np
import pandas as pd

from plica.audit import names
from plica.audit.covariates import Covariate
from plica.audit.target import Target
from plica.data.labels import label_key

_ERRORS_REMOVED = 0.9
"""Short of 1, because two records of one diagnosis disagree now and then."""


def sort_out(
    covariates: list[Covariate], target: Target
) -> tuple[list[Covariate], list[Covariate], list[dict[str, Any]]]:
    """Possible shortcuts, restatements, and a finding for each restatement that is a guess."""
    candidates, restating, doubts = [], [], []
    for covariate in covariates:
        if covariate.cells.iloc[target.rows].nunique() < 2:
            continue
        is_diagnosis = names.suggests(covariate.name, names.DIAGNOSIS)
        if covariate.is_circumstance or not (is_diagnosis or _is_nested(covariate, target)):
            candidates.append(covariate)
            continue
        restating.append(covariate)
        if not (is_diagnosis or _reads_like_the_label(covariate, target)):
            doubts.append(_doubt(covariate, target))
    return candidates, restating, doubts


def _is_nested(covariate: Covariate, target: Target) -> bool:
    """Whether the column all but fixes the label, or the label the column."""
    if covariate.numbers is not None:
        numbers = pd.Series(covariate.numbers[target.rows]).groupby(target.labels)
        spans = numbers.agg(["min", "max"]).dropna().sort_values("min").to_numpy()
        # One class alone has values where, say, only tumours have a depth.
        return bool((spans[1:, 0] > spans[:-1, 1]).all())
    levels = pd.factorize(covariate.cells.iloc[target.rows])[0]
    joint = np.zeros((levels.max() + 1, len(target.classes)))
    np.add.at(joint, (levels, target.labels), target.weights)
    total = joint.sum()
    return any(
        total - table.max(axis=1).sum() <= (1 - _ERRORS_REMOVED) * (total - table.sum(0).max())
        for table in (joint, joint.T)
    )


def _reads_like_the_label(covariate: Covariate, target: Target) -> bool:
    own = {word for text in (target.task, *target.classes) for word in names.words_of(text)}
    values = set(map(label_key, covariate.cells.iloc[target.rows].unique()))
    words = {word for value in values for word in names.words_of(value)}
    return (
        names.suggests(covariate.name, frozenset(own))
        or names.KIND_OF.issuperset(names.words_of(covariate.name))
        or any(len(word) > 3 for word in own & words)
    )


def _doubt(covariate: Covariate, target: Target) -> dict[str, Any]:
    message = (
        f"The column {covariate.name} divides the subjects just as {target.task} does, so it is "
        "taken to restate the label. If it says who was recorded, where or how, the model can "
        "learn that instead: list it in data.subgroups to have it audited as a shortcut."
    )
    return {
        "kind": "same_as_label",
        "task": target.task,
        "column": covariate.name,
        "message": message,
    }
