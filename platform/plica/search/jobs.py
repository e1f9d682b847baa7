"""The work that a sweep hands out."""

from dataclasses import dataclass

from plica.data.folds import Split
from plica.runs.records import TrialRecord
from plica.study.settings import Settings


@dataclass(frozen=True)
class FoldJob:
    """Train and score some of a trial's folds, one after another."""

    trial: TrialRecord
    settings: Settings
    folds: list[tuple[str, Split]]
    """Each with the key to store it under."""
    may_prune: bool


@dataclass(frozen=True)
class RefitJob:
    """Train a winner on all development subjects and write its bundles."""

    trial: TrialRecord
    settings: Settings
    origin: str
    winner_of: list[str]


@dataclass(frozen=True)
class TestJob:
    """Score the winner's bundle on the locked test set."""

    trial: TrialRecord
    key: str


Job = FoldJob | RefitJob | TestJob
