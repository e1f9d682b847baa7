"""Covariates that predict the label, which a model may learn in place of the disease."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from plica.audit.baseline import Baselines
from plica.audit.covariates import Covariate
from plica.audit.target import Target
from plica.stats.cases import Cases
from plica.stats.metrics import METRICS

CHANCE = 0.5
"""Cross-validation scores a useless covariate below this: what one fold has more of, the rest
have less of. That is no information, so it counts as chance."""
SMALLEST_AUROC = 0.6
FALSE_ALARMS = 0.01
"""About the chance of any finding for a task whose covariates say nothing."""
_WORTH_ADDING = 0.03


@dataclass(frozen=True)
class Shortcuts:
    findings: list[dict[str, Any]]
    scores: list[dict[str, Any]]
    baseline: np.ndarray | None


@dataclass(frozen=True)
class _Score:
    auroc: float
    """As the report gives it: with several classes, the mean of one against the rest."""
    evidence: str
    """What it predicts beyond doubt, if anything."""


def find_shortcuts(covariates: list[Covariate], target: Target) -> Shortcuts:
    if not covariates or np.count_nonzero(target.counts) < 2:
        return Shortcuts([], [], None)
    baselines, positions = Baselines(covariates, target), list(range(len(covariates)))
    baseline = baselines.probabilities(positions)
    tests = len(covariates) + 1
    together = _score(baseline, target, tests)
    alone = [
        (covariate, _score(baselines.probabilities([at]), target, tests))
        for at, covariate in enumerate(covariates)
    ]
    alone.sort(key=lambda pair: -pair[1].auroc)
    flagged = [(covariate, score) for covariate, score in alone if score.evidence]
    findings = [_finding(covariate, score, target) for covariate, score in flagged]
    best = max((score.auroc for _, score in flagged), default=0)
    if together.evidence and together.auroc > best + _WORTH_ADDING:
        findings.append(_finding(None, together, target))
    rows = [("all together", together)] * (len(alone) > 1) + [(c.title, s) for c, s in alone]
    scores = [
        {"from": title, "AUROC": round(score.auroc, 3), "note": "shortcut" * bool(score.evidence)}
        for title, score in rows
    ]
    if together.auroc <= CHANCE:
        baseline = np.tile(baselines.prior, (len(baseline), 1))
    return Shortcuts(findings, scores, baseline)


def _score(probabilities: np.ndarray, target: Target, tests: int) -> _Score:
    values, labels = probabilities[target.rows], target.labels
    folds = target.fold_of[target.rows]
    cases = Cases(target.rows, target.subjects, folds, labels, values, values, labels)
    binary = len(target.classes) == 2
    classes = [1] if binary else np.flatnonzero(target.counts).tolist()
    aurocs = np.array([METRICS["auroc"](cases.against_rest(at)) for at in classes])
    inside = target.counts[classes]
    outside = target.counts.sum() - inside
    # Mann-Whitney's spread under chance, counting subjects and not rows.
    spread = np.sqrt((inside + outside + 1) / (12 * inside * outside))
    needed = CHANCE - spread * ndtri(FALSE_ALARMS / (tests * len(classes)))
    clear = aurocs >= np.maximum(needed, SMALLEST_AUROC)
    best = int(np.argmax(aurocs * clear))
    what = (
        target.task if binary else f"the class {target.classes[classes[best]]!r} of {target.task}"
    )
    evidence = f"{what} with an AUROC of {aurocs[best]:.2f}" if clear.any() else ""
    return _Score(max(float(aurocs.mean()), CHANCE), evidence)


def _finding(covariate: Covariate | None, score: _Score, target: Target) -> dict[str, Any]:
    place: dict[str, str] = {}
    if covariate is None:
        message = (
            f"Together, the other columns and the files' properties predict {score.evidence}. "
            "A model is useful only as far as it adds to that."
        )
    elif covariate.input:
        place = {"column": covariate.name, "input": covariate.input}
        message = (
            f"Alone, {covariate.title} predicts {score.evidence}, so the model may learn the "
            "equipment and not the disease. Record every class in the same way."
        )
    else:
        place = {"column": covariate.name}
        message = (
            f"Alone, the column {covariate.name} predicts {score.evidence}, so the model may "
            "learn it and not the disease. Match the classes on it, or compare its subgroups."
        )
    auroc = round(score.auroc, 3)
    return {"kind": "shortcut", "task": target.task, **place, "auroc": auroc, "message": message}
