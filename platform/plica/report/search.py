"""The search's part of the summary: the leaderboard, and what each setting did to the score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from plica.runs.records import TrialRecord
from plica.stats.comparisons import compare_levels, gaps_to, importance, levels_of
from plica.stats.contest import Contest
from plica.stats.intervals import Difference
from plica.stats.objective import Objective

TRAINED_WITH = "tasks trained"
STATUSES = ("completed", "pruned", "failed")


def describe_search(
    contest: Contest,
    trials: Sequence[TrialRecord],
    winner: str,
    objective: Objective,
    tasks: Sequence[str],
) -> dict[str, Any]:
    """Scores here are in the metric's own direction: a lower loss is better."""
    by_task = {task: replace(objective, tasks=(task,)) for task in tasks}
    keys = dict.fromkeys(key for trial in trials for key in trial.settings)
    levels = {
        key: levels_of({t.name: t.settings[key] for t in trials if key in t.settings})
        for key in keys
    }
    comparisons = _comparisons(contest, objective, None, levels)
    for task, own in by_task.items() if len(tasks) > 1 else ():
        company = {
            trial: "alone" if len(model) == 1 else "with other tasks"
            for trial, model in contest.models.items()
        }
        comparisons += _comparisons(contest, own, task, {TRAINED_WITH: levels_of(company)} | levels)
    return {
        "objective": {"tasks": objective.tasks, "metric": objective.metric},
        "leaderboard": _leaderboard(contest, trials, winner, objective, by_task),
        "importance": importance(contest.standings(objective), levels),
        "comparisons": comparisons,
    }


def _leaderboard(
    contest: Contest,
    trials: Sequence[TrialRecord],
    winner: str,
    objective: Objective,
    by_task: Mapping[str, Objective],
) -> list[dict[str, Any]]:
    gaps = gaps_to(winner, contest.standings(objective))

    def value(trial: TrialRecord, of: Objective) -> float | None:
        score = of.of(contest.models.get(trial.name, {}))
        return None if score is None else of.sign * score

    rows: list[dict[str, Any]] = [
        {
            "trial": trial.name,
            "status": trial.status,
            "reason": trial.reason,
            "score": value(trial, objective),
            "task_scores": {task: value(trial, own) for task, own in by_task.items()},
            "gap": _oriented(gaps.get(trial.name), objective),
            "settings": trial.settings,
            "seconds": trial.seconds,
        }
        for trial in trials
    ]

    def rank(row: dict[str, Any]) -> tuple[bool, int, bool, float]:
        behind = -objective.sign * (row["score"] or 0)
        return row["trial"] != winner, STATUSES.index(row["status"]), row["score"] is None, behind

    return sorted(rows, key=rank)


def _comparisons(
    contest: Contest,
    objective: Objective,
    task: str | None,
    settings: Mapping[str, Mapping[str, list[str]]],
) -> list[dict[str, Any]]:
    standings, comparisons = contest.standings(objective), []
    for setting, levels in settings.items():
        if compared := compare_levels(standings, levels):
            for level in compared:
                level["estimate"] *= objective.sign
                level["difference"] = _oriented(level["difference"], objective)
            comparisons.append({"setting": setting, "task": task, "levels": compared})
    return comparisons


def _oriented(gap: Difference | None, objective: Objective) -> Difference | None:
    if gap is None or objective.sign > 0:
        return gap
    return Difference(estimate=-gap["estimate"], low=-gap["high"], high=-gap["low"], tie=gap["tie"])
