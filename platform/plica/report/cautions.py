"""What a reader should know about the score before quoting it."""

from collections.abc import Iterator, Mapping
from typing import Any

FEW_SUBJECTS = 10
POOR_RECALL = 0.5


def cautions(summary: Mapping[str, Any]) -> list[dict[str, str]]:
    found = [*_about_the_run(summary)]
    for name, task in summary["tasks"].items():
        found += [(kind, f"{name}: {message}") for kind, message in _about_a_task(task)]
    return [{"kind": kind, "message": message} for kind, message in found]


def _about_the_run(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    design, winner = summary["design"], summary["winner"]["trial"]
    locked = design["test"] is not None and summary["method"] != "locked-test"
    if summary["provisional"]:
        mend = "Score the locked test set with --final" if locked else "Finish the nested search"
        message = (
            "This figure is provisional and still optimistic: TPE chose its trials by looking at "
            f"these same subjects, which the correction cannot undo. {mend}."
        )
        yield "provisional", message
    elif locked:
        yield "locked_test", "The locked test set is not scored yet. Use --final, once, at the end."
    if design["test_looks"] > 1:
        message = (
            f"{design['test_looks']} different models have been scored on the locked test set. "
            "If any choice was made after a look, its score is optimistic."
        )
        yield "test_looks", message
    finished = [row for row in summary["leaderboard"] if row["status"] == "completed"]
    if ties := sum(row["gap"]["tie"] for row in finished if row["gap"]):
        others = "another trial" if ties == 1 else f"{ties} other trials"
        yield "tie", f"The winner, {winner}, is a tie with {others}: this cohort cannot rank them."
    if columns := summary["cohort"]["filtered_by"]:
        message = (
            f"The rows were chosen by {', '.join(columns)} (see data.where). The model was "
            "trained and scored on such cases alone."
        )
        yield "filtered", message
    if dropped := summary["cohort"]["dropped_rows"]:
        yield "dropped_rows", f"Rows dropped because they could not be read: {dropped}."


def _about_a_task(task: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    auroc, baseline = task["auroc"], task.get("baseline")
    if auroc["low"] is None:
        yield "one_class", "the scored subjects are all of one class, so there is no AUROC."
        return
    if auroc["low"] <= 0.5:
        yield "chance", "the model is not shown to be better than chance (AUROC 0.5)."
    elif len(task["classes"]) == 2:
        for metric, label in zip(("specificity", "sensitivity"), task["classes"], strict=True):
            if (recall := task[metric]["estimate"]) < POOR_RECALL:
                message = (
                    f"the served label finds only {recall:.0%} of {label!r} cases. "
                    "Set the task's `sensitivity` to move the threshold."
                )
                yield f"low_{metric}", message
    if baseline and (baseline["baseline"]["low"] or 0) > 0.5 and baseline["added"]["low"] <= 0:
        message = (
            f"covariates alone reach an AUROC of {baseline['baseline']['estimate']:.2f}, and the "
            "model is not shown to add to them."
        )
        yield "baseline", message
    if few := [name for name, c in task["per_class"].items() if c["subjects"] < FEW_SUBJECTS]:
        listed = ", ".join(map(repr, few))
        message = f"under {FEW_SUBJECTS} scored subjects for {listed}, so intervals are rough."
        yield "few_subjects", message
