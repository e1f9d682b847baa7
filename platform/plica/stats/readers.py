"""The model against human readers, on the cases that each of them answered."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plica.stats.cases import Cases
from plica.stats.describe import against_rest, restrict
from plica.stats.scorer import Scorer

READER_METRICS = ("accuracy", "sensitivity", "specificity", "macro_f1", "kappa")


def compare_readers(
    scorer: Scorer, answers: pd.DataFrame, classes: Sequence[str]
) -> dict[str, Any] | None:
    """`answers` has `reader`, `row` (every manifest row of a case) and `answer` (a class index).

    `all` averages the readers, and the model over their cases; its interval resamples subjects, so
    it holds for these readers and not for others.
    """
    pairs = {}
    for reader, own in answers.groupby("reader", sort=False):
        model = restrict(scorer, pd.Index(own["row"]))
        if model.repeats:
            said = own.set_index("row")["answer"]
            pairs[str(reader)] = model, [_as_answered(cases, said) for cases in model.repeats]
    if not pairs:
        return None
    rows = [np.concatenate([cases.row for cases in repeats]) for _, repeats in pairs.values()]
    # Each reader's cases count as one more repeat, and scores are averaged over repeats.
    panel = replace(
        scorer,
        repeats=_on_each(scorer.repeats, rows),
        rivals=[replace(r, repeats=_on_each(r.repeats, rows)) for r in scorer.rivals],
        searched=None,
    )
    everyone = [cases for _, repeats in pairs.values() for cases in repeats]
    return {
        "all": _compare(panel, everyone, classes),
        "each": {reader: _compare(*pair, classes) for reader, pair in pairs.items()},
    }


def _compare(model: Scorer, answered: Sequence[Cases], classes: Sequence[str]) -> dict[str, Any]:
    reader = Scorer(answered, model.resamples)

    def scores(scorer: Scorer) -> dict[str, Any]:
        per_class = {
            name: against_rest(scorer, k).estimate("sensitivity", "precision")
            for k, name in enumerate(classes)
        }
        return {**scorer.estimate(*READER_METRICS), "per_class": per_class}

    return {
        "cases": len(set().union(*(cases.row for cases in answered))),
        "reader": scores(reader),
        "model": scores(model),
        "accuracy_difference": model.minus(reader, "accuracy"),
    }


def _as_answered(cases: Cases, said: pd.Series) -> Cases:
    return replace(cases, decision=said.loc[cases.row].to_numpy())


def _on_each(repeats: Sequence[Cases], rows: Sequence[np.ndarray]) -> list[Cases]:
    parts = (cases.where(np.isin(cases.row, own)) for own in rows for cases in repeats)
    return [part for part in parts if len(part)]
