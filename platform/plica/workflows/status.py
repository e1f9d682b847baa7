"""How far a sweep has come, read from its run folder."""

from collections import Counter

from plica.runs.folder import RunFolder
from plica.workflows.progress import describe_trial

_LISTED = 10


def describe_status(run: RunFolder) -> str:
    record, trials = run.read(), run.trials()
    counts = Counter(trial.status for trial in trials)
    tally = ", ".join(f"{counts[s]} {s}" for s in ("completed", "pruned", "failed", "running"))
    lines = [f"{record.study.name}: {tally}; up to {record.study.search.trials} in a search"]
    for trial in (trial for trial in trials if trial.status == "running"):
        done = f"{len(run.finished_folds(trial))}/{len(trial.folds)} folds"
        lines.append(f"  {describe_trial(trial)}  [{done}]")
    scored = [t for t in trials if t.status == "completed" and t.outer_fold is None]
    scored.sort(key=lambda trial: float("inf") if trial.score is None else -trial.score)
    if scored:
        lines.append(f"Best so far, by uncorrected {record.study.search.metric}:")
        lines += [f"  {describe_trial(trial)}" for trial in scored[:_LISTED]]
    failed = [trial for trial in trials if trial.status == "failed"]
    lines += [f"  {describe_trial(trial)}" for trial in failed[:_LISTED]]
    if run.report_path.exists() and not counts["running"]:
        lines.append(f"Report: {run.report_path}")
    return "\n".join(lines)
