"""Give each bundle the aggregates that describe it."""

from typing import Any

from plica.runs.bundle import Bundle
from plica.runs.folder import RunFolder
from plica.stats.metrics import METRICS

_SHARED = ("name", "method", "provisional", "unit", "subjects", "level", "findings", "cautions")


def write_cards(run: RunFolder, summary: dict[str, Any]) -> None:
    card = {key: summary[key] for key in _SHARED}
    cards = {"": card | {"tasks": {t: _scores(own) for t, own in summary["tasks"].items()}}}
    for task, own in summary["task_winners"].items():
        # Only the overall winner meets the locked test set or the outer folds.
        method = {
            "method": "bootstrap-corrected",
            "provisional": summary["design"]["sampler"] == "tpe",
        }
        scores = _scores(own) | {"classes": run.read().classes[task]}
        cards[task] = card | method | {"tasks": {task: scores}}
    for task, own in cards.items():
        if (bundle := Bundle(run.bundle_path(task))).exists():
            bundle.write_card(own)


def _scores(results: dict[str, Any]) -> dict[str, Any]:
    return {key: results[key] for key in ("classes", "threshold", *METRICS) if key in results}
