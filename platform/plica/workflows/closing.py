"""The few lines that end a sweep."""

from typing import Any

from rich.console import Console
from rich.table import Table

from plica.runs.bundle import Bundle
from plica.runs.folder import RunFolder
from plica.workflows.progress import describe_settings


def print_closing_table(summary: dict[str, Any], run: RunFolder) -> None:
    stdout = Console(markup=False, highlight=False, soft_wrap=True)
    table = Table("task", "AUROC", f"{summary['level']:.0%} interval", "uncorrected", box=None)
    for task, results in summary["tasks"].items():
        estimate, low, high, uncorrected = (
            "-" if (value := results["auroc"].get(key)) is None else f"{value:.3f}"
            for key in ("estimate", "low", "high", "uncorrected")
        )
        table.add_row(task, estimate, f"{low} to {high}", uncorrected)
    stdout.print(table)
    trials = ", ".join(f"{count} {status}" for status, count in summary["trials"].items())
    winner, bundle = summary["winner"], Bundle(run.bundle_path())
    lines = {
        "Method": f"{summary['method']}, {summary['subjects']} subjects",
        "Trials": trials,
        "Winner": f"{winner['trial']}  {describe_settings(winner['settings'])}",
        "Report": run.report_path,
        "Bundle": bundle.path if bundle.exists() else None,
        "Served": " ".join(summary.get("endpoints", ())) or None,
        "Notes": f"{len(summary['findings'])}, in the report" if summary["findings"] else None,
        "Data": "generated, and so no clinical evidence" if run.read().synthetic else None,
    }
    for label, text in lines.items():
        if text is not None:
            stdout.print(f"{label + ':':8}{text}")
    for caution in summary["cautions"]:
        stdout.print(f"Mind:   {caution['message']}")
