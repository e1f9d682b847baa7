"""From a run's stored folds to its summary, predictions, report and tables."""

import json

import pandas as pd

from plica.errors import InputError
from plica.report.exports import cases_csv, leaderboard_csv, metrics_csv
from plica.report.page import render_report
from plica.report.readers import read_answers
from plica.report.summary import Summary, summarise
from plica.runs.folder import RunFolder
from plica.storage import Location, write_atomically


def write_results(run: RunFolder, readers: Location | None = None) -> Summary:
    """Write everything that a run leaves beside its bundle, and return the summary.

    `readers` is a table of human readers' answers to compare the winner with.
    """
    record, trials = run.read(), run.trials()
    if not any(trial.status == "completed" and trial.outer_fold is None for trial in trials):
        raise InputError(f"{run.path} has no completed trial yet. Run the sweep again to resume.")
    answers = pd.DataFrame() if readers is None else read_answers(readers, record, run.cohort)
    table = run.predictions(trials)
    histories = {
        trial.name: [run.read_fold(f.key).history for f in trial.folds if f.split == "validation"]
        for trial in trials
        if trial.outer_fold is None and trial.name in record.winners.values()
    }
    summary, scored = summarise(record, trials, table, run.cohort, answers, histories)

    text = json.dumps(summary, indent=1, ensure_ascii=False, allow_nan=False)
    write_atomically(run.predictions_path, table.to_parquet(index=False))
    write_atomically(run.path / "metrics.csv", metrics_csv(summary))
    write_atomically(run.path / "leaderboard.csv", leaderboard_csv(summary))
    write_atomically(run.path / "cases.csv", cases_csv(scored, record.classes, run.cohort))
    write_atomically(run.summary_path, text.encode())
    write_atomically(run.report_path, render_report(summary).encode())
    return summary
