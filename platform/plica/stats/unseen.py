"""Scorers for subjects that no search has seen, which need no correction."""

from collections.abc import Mapping

import pandas as pd

from plica.stats.cases import Cases, Classes, Model, as_model, pool, read_repeats
from plica.stats.decoder import Decoder
from plica.stats.resampling import Resamples
from plica.stats.scorer import Scorer


def fixed_scorers(table: pd.DataFrame, classes: Classes, decoder: Decoder) -> dict[str, Scorer]:
    """One model with its own decoder: on a locked test set, or on another hospital's data."""
    return _scorers(_decode(table, classes, decoder))


def nested_scorers(
    table: pd.DataFrame, classes: Classes, sensitivity: Mapping[str, float]
) -> dict[str, Scorer]:
    """Each outer fold as its inner winner predicted it, decoded as that search would serve it."""
    inner = table[table["split"] == "validation"].groupby(["outer_fold", "trial"])
    outer = table[table["split"] == "outer"]
    parts: dict[str, list[Cases]] = {}
    for key, rows in outer.assign(fold=outer["outer_fold"]).groupby(["outer_fold", "trial"]):
        decoder = Decoder.fit(inner.get_group(key), classes, sensitivity=sensitivity)
        for task, repeats in _decode(rows.astype({"fold": int}), classes, decoder).items():
            parts.setdefault(task, []).extend(repeats)
    return _scorers({task: [pool(folds)] for task, folds in parts.items()})


def _decode(table: pd.DataFrame, classes: Classes, decoder: Decoder) -> Model:
    return as_model([decoder.apply(repeat) for repeat in read_repeats(table, classes)])


def _scorers(model: Model) -> dict[str, Scorer]:
    return {task: Scorer(repeats, Resamples.draw(repeats)) for task, repeats in model.items()}
