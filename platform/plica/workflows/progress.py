"""Show a sweep's progress on standard error."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from plica.runs.records import TrialRecord
from plica.search.schedule import Schedule

# No markup: labels and paths are the user's own text.
stderr = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
_REFRESH_SECONDS = 1


def say(message: str) -> None:
    stderr.print(message)


def describe_trial(trial: TrialRecord) -> str:
    outer = "" if trial.outer_fold is None else f"outer fold {trial.outer_fold}, "
    score = "" if trial.score is None else f" {abs(trial.score):.3f}"
    detail = trial.reason or describe_settings(trial.settings)
    return f"{outer}{trial.name} {trial.status}{score}  {detail}".rstrip()


def describe_settings(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key.removeprefix('inputs.')}={f'{value:.3g}' if isinstance(value, float) else value}"
        for key, value in settings.items()
    )


@contextmanager
def progress_bar(schedule: Schedule) -> Iterator[None]:
    """Counts folds. A log, which cannot redraw, gets only the line for each trial."""
    columns = TextColumn("folds"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task, ended = bar.add_task("", total=None), threading.Event()

        def watch() -> None:
            while not (bar.disable or ended.wait(_REFRESH_SECONDS)):
                done, total = _count_folds(schedule)
                bar.update(task, completed=done, total=total)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def _count_folds(schedule: Schedule) -> tuple[int, int]:
    done = total = 0
    for scope, search in schedule.searches.items():
        folds = len(schedule.plan.splits.searches[scope])
        total += folds * search.size
        for trial in list(search.trials):
            running = trial.status == "running"
            done += len(schedule.plan.run.finished_folds(trial)) if running else folds
    return done, total
