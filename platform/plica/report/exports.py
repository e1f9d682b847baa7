"""CSV tables that a spreadsheet opens safely."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from plica.stats.cases import Classes, Model
from plica.stats.metrics import METRICS

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def to_csv(table: pd.DataFrame) -> bytes:
    """With an apostrophe before text that would run as a formula, and the mark that Excel needs."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    safe = table.map(as_text).rename(columns=as_text)
    return safe.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def metrics_csv(summary: Mapping[str, Any]) -> bytes:
    rows = [
        {"task": task, "class": label, "metric": name, **scores[name]}
        for task, described in summary["tasks"].items()
        for label, scores in [("", described), *described["per_class"].items()]
        for name in METRICS
        if name in scores
    ]
    return to_csv(pd.DataFrame(rows))


def leaderboard_csv(summary: Mapping[str, Any]) -> bytes:
    metric = summary["objective"]["metric"]
    rows = [
        {key: row[key] for key in ("trial", "status", "reason", "seconds", "score")}
        | {f"{task}/{metric}": score for task, score in row["task_scores"].items()}
        | {"ties_winner": row["gap"] and row["gap"]["tie"]}
        | row["settings"]
        for row in summary["leaderboard"]
    ]
    return to_csv(pd.DataFrame(rows))


def cases_csv(scored: Model, classes: Classes, cohort: pd.DataFrame) -> bytes:
    """Every scored case, the most confident mistakes first. This file is patient data."""
    tables = [
        pd.DataFrame(
            {
                "task": task,
                "repeat": repeat,
                "row": cases.row,
                "subject": cases.subject,
                "case": cohort["case"].loc[cases.row].array,
                "label": np.array(classes[task])[cases.label],
                "predicted": np.array(classes[task])[cases.decision],
                "correct": cases.label == cases.decision,
                "risk_of_label": cases.risks[np.arange(len(cases)), cases.label].round(4),
            }
        )
        for task, repeats in scored.items()
        for repeat, cases in enumerate(repeats)
    ]
    return to_csv(pd.concat(tables).sort_values(["correct", "risk_of_label"]))
