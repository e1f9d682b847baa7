"""summary.json: every figure that the report shows, and nothing about any one patient."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plica.errors import InputError
from plica.report.cautions import cautions
from plica.report.search import STATUSES, describe_search
from plica.runs.records import FORMAT, RunRecord, TrialRecord
from plica.stats.cases import Model
from plica.stats.contest import Contest
from plica.stats.curves import over_folds, per_fold
from plica.stats.decoder import Decoder
from plica.stats.describe import beyond_baseline, describe
from plica.stats.intervals import LEVEL
from plica.stats.metrics import METRICS
from plica.stats.names import History
from plica.stats.objective import Objective
from plica.stats.readers import compare_readers
from plica.stats.resampling import score
from plica.stats.scorer import Scorer
from plica.stats.unseen import fixed_scorers, nested_scorers
from plica.study.space import sampler_in_effect

Summary = dict[str, Any]


def summarise(
    record: RunRecord,
    trials: Sequence[TrialRecord],
    table: pd.DataFrame,
    cohort: pd.DataFrame,
    answers: pd.DataFrame,
    histories: Mapping[str, Sequence[History]],
) -> tuple[Summary, Model]:
    """The summary, and the cases behind its headline. `histories` holds the winners' folds."""
    study, classes = record.study, record.classes
    main = {t.name: t for t in trials if t.outer_fold is None and t.status != "running"}
    ranked = [name for name, trial in main.items() if trial.status != "failed"]
    validation = table[(table["split"] == "validation") & table["outer_fold"].isna()]
    validation = validation[validation["trial"].isin(ranked)]
    sensitivity, sampler = study.sensitivities, sampler_in_effect(study)
    completed = [name for name in ranked if main[name].status == "completed"]
    contest = Contest(validation, classes, completed, sensitivity)
    objective = Objective(tuple(record.objective_tasks), record.objective_metric)
    winners = _winners(record, contest, objective)
    winner, picked_by = next(iter(winners.values()))

    corrected = contest.scorers(winner, picked_by)
    decoder = Decoder.fit_cases(contest.repeats[winner], sensitivity)
    test = table[(table["split"] == "test") & (table["trial"] == winner)]
    outer_folds = table.loc[table["split"] == "outer", "outer_fold"].nunique()
    if len(test):
        method, headline = "locked-test", fixed_scorers(test, classes, decoder)
    elif outer_folds == study.validation.outer_folds:
        method, headline = "nested", nested_scorers(table, classes, sensitivity)
    else:
        method, headline = "bootstrap-corrected", corrected

    tasks = {}
    for task in (task for task in corrected if task in headline):
        tasks[task] = _describe_task(task, headline[task], record, cohort, answers)
        tasks[task] |= {
            "threshold": decoder.thresholds.get(task),
            "per_fold": per_fold(corrected[task].repeats) | _training(histories.get(winner), task),
        }
        for name, metric in METRICS.items():
            tasks[task][name]["uncorrected"] = score(corrected[task].repeats, metric)

    scored = {task: list(headline[task].repeats) for task in tasks}
    summary = {
        "format": FORMAT,
        "name": study.name,
        "method": method,
        "provisional": method == "bootstrap-corrected" and sampler == "tpe",
        "synthetic": record.synthetic,
        "unit": "case" if study.data.case else "row",
        "subjects": len(set().union(*(c.subject for task in scored.values() for c in task))),
        "level": LEVEL,
        "trials": {
            status: sum(trial.status == status for trial in main.values()) for status in STATUSES
        },
        "winner": {
            "trial": winner,
            "settings": main[winner].settings,
            "resolved": main[winner].resolved,
        },
        "tasks": tasks,
        "findings": record.findings,
        "task_winners": {
            task: {
                "trial": trial,
                "settings": main[trial].settings,
                **contest.scorers(trial, own)[task].estimate(*METRICS),
            }
            for task, (trial, own) in winners.items()
            if task
        },
        **describe_search(contest, list(main.values()), winner, picked_by, list(classes)),
        "cohort": {
            "subjects": cohort["subject"].nunique(),
            "rows": len(cohort),
            "locked_subjects": cohort.loc[cohort["locked"], "subject"].nunique(),
            "dropped_rows": record.dropped_rows,
            "filtered_by": list(study.data.where),  # not the values, which may be subjects' ids
        },
        "design": {
            "sampler": sampler,
            "prune": study.search.prune,
            "sensitivity": sensitivity,
            "test_looks": record.test_looks,
            **study.validation.model_dump(),
        },
        "audit": record.audit,
    }
    summary = as_json(summary)
    return summary | {"cautions": cautions(summary)}, scored


def as_json(value: Any) -> Any:
    """Plain Python values, with null for whatever is undefined."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _winners(
    record: RunRecord, contest: Contest, objective: Objective
) -> dict[str, tuple[str, Objective]]:
    """Keyed as the record's winners are, each with the objective that picked it."""
    per_task = record.study.search.winners == "per_task"
    objectives = objective.and_each_of(record.classes if per_task else ())
    winners = {
        key: (trial, own)
        for key, own in objectives.items()
        if (trial := record.winners.get(key) or contest.winner(own))
    }
    if not winners:
        raise InputError(
            f"no completed trial has a {objective.metric} for {', '.join(objective.tasks)}. "
            "Set search.metric to a task that the trials train."
        )
    return winners


def _describe_task(
    task: str, scorer: Scorer, record: RunRecord, cohort: pd.DataFrame, answers: pd.DataFrame
) -> dict[str, Any]:
    groups = cohort.filter(regex="^subgroup/").rename(columns=lambda name: name.split("/", 1)[1])
    described = describe(scorer, record.classes[task], groups)
    if (column := f"baseline/{task}") in cohort and len(known := cohort[column].dropna()):
        by_row = pd.DataFrame(known.tolist(), index=known.index)
        by_case = by_row.groupby([cohort["subject"], cohort["case"]]).transform("mean")
        described["baseline"] = beyond_baseline(scorer, by_case)
    if len(answers):
        own = answers[answers["task"] == task]
        described["readers"] = compare_readers(scorer, own, record.classes[task])
    return described


def _training(folds: Sequence[History] | None, task: str) -> dict[str, dict[str, float]]:
    last_epochs = [history[-1] for history in folds or () if history]
    return {
        f"training_{name}": over_folds(
            [e.get(f"{task}/{name}", np.nan) for e in last_epochs], METRICS[name].bounds
        )
        for name in ("accuracy", "loss")
    }
