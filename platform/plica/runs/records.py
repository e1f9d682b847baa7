"""What a run folder stores."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from plica.stats.names import History
from plica.study.schema import Study

FORMAT = 1


class RunRecord(BaseModel):
    format: int = FORMAT
    id: str
    study: Study
    fingerprint: dict[str, str]
    """A digest of each thing that must not change when the run is resumed."""
    classes: dict[str, list[str]]
    """Of each task that some trial trains. A binary task's positive class is last."""
    objective_tasks: list[str]
    objective_metric: str
    synthetic: bool
    dropped_rows: int
    findings: list[dict[str, Any]] = []
    """The audit's: each has a `kind` and a `message`."""
    audit: dict[str, Any] = {}
    """The audit's tables, such as the cohort's description."""
    winners: dict[str, str] = {}
    """The winning trial under `""`, and under a task's name the best for that task."""
    test_looks: int = 0
    """How many different models have been scored on the locked test set."""
    test_model: str | None = None
    """The version of the bundle whose test predictions the run holds."""


class FoldRef(BaseModel):
    key: str
    repeat: int
    fold: int
    split: Literal["validation", "outer", "test"] = "validation"


class TrialRecord(BaseModel):
    name: str
    outer_fold: int | None = None
    """The outer fold whose inner search this trial belongs to."""
    parameters: dict[str, float]
    """The sampler's view of `settings`."""
    settings: dict[str, Any]
    """The searched settings, by dotted key."""
    resolved: dict[str, Any]
    """Every setting, defaults included."""
    status: Literal["running", "completed", "pruned", "failed"] = "running"
    reason: str | None = None
    score: float | None = None
    """The objective over the finished folds; higher is better. None if it lacks a task."""
    task_scores: dict[str, float] = {}
    folds: list[FoldRef] = []
    """The folds that it has, or is to have: a pruned trial's last ones are never stored."""
    seconds: float = 0


@dataclass(frozen=True)
class FoldResult:
    rows: np.ndarray
    """The manifest rows that were scored."""
    probabilities: dict[str, np.ndarray]
    """For each task, rows x classes."""
    history: History
    seconds: float
