"""The run folder. Everything in it is written atomically, so any moment is safe to resume from."""

import io
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import safetensors.numpy
from upath import UPath

from plica.errors import InputError
from plica.runs.records import FORMAT, FoldRef, FoldResult, RunRecord, TrialRecord
from plica.storage import (
    Location,
    is_local,
    locate,
    read_whole,
    remove_tree,
    write_atomically,
    write_json,
)

PREDICTION_COLUMNS = [
    *("trial", "repeat", "outer_fold", "fold", "split"),
    *("row", "subject", "case", "task", "label", "probabilities"),
]


class RunFolder:
    def __init__(self, location: Location) -> None:
        self.path = locate(location)
        self.summary_path = self.path / "summary.json"
        self.predictions_path = self.path / "predictions.parquet"
        self.cache_path = self.path / ".plica-cache"
        self.report_path = self.path / "report.html"

    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def read(self) -> RunRecord:
        if not self.exists():
            raise InputError(f"{self.path} is not a run: it has no run.json")
        stored = json.loads(read_whole(self.path / "run.json"))
        if stored["format"] > FORMAT:
            raise InputError(f"{self.path} was written by a newer plica. Upgrade to open it.")
        return RunRecord.model_validate(stored)

    def write(self, record: RunRecord) -> None:
        write_json(self.path / "run.json", record.model_dump(mode="json"))

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """By manifest row: `subject`, `case`, `locked` (in the test set), `label/<task>`,
        `subgroup/<column>`, and the audit's `baseline/<task>` (its out-of-fold probabilities)."""
        return pd.read_parquet(io.BytesIO(read_whole(self.path / "cohort.parquet")))

    def write_cohort(self, cohort: pd.DataFrame) -> None:
        write_atomically(self.path / "cohort.parquet", cohort.to_parquet())
        self.__dict__.pop("cohort", None)

    def bundle_path(self, task: str = "") -> UPath:
        return self.path / (f"winner-{task}" if task else "winner")

    def trials(self) -> list[TrialRecord]:
        """Of all searches, each search's in the order that they were proposed."""
        self.path.fs.invalidate_cache()
        files = (self.path / "trials").glob("*.json")
        found = [TrialRecord.model_validate_json(read_whole(file)) for file in files]
        return sorted(found, key=lambda trial: int(trial.name[1:]))

    def write_trial(self, trial: TrialRecord) -> None:
        path = self.path / "trials" / f"{_prefix(trial.outer_fold)}{trial.name}.json"
        write_json(path, trial.model_dump())

    def forget_trials(self) -> None:
        for folder in ("trials", "checkpoints"):
            remove_tree(self.path / folder)

    def look_again(self) -> None:
        """NFS remembers that a fold was missing, until its folder is opened again."""
        if is_local(self.path):
            with suppress(FileNotFoundError):
                os.scandir((self.path / "folds").path).close()

    def read_leaders(self, outer_fold: int | None) -> dict[str, TrialRecord]:
        """A search's best trials so far, keyed like `RunRecord.winners`."""
        path = self.path / "leaders" / f"{_prefix(outer_fold)}search.json"
        stored = json.loads(read_whole(path)) if path.exists() else {}
        return {task: TrialRecord.model_validate(trial) for task, trial in stored.items()}

    def write_leaders(self, outer_fold: int | None, leaders: dict[str, TrialRecord]) -> None:
        path = self.path / "leaders" / f"{_prefix(outer_fold)}search.json"
        write_json(path, {task: trial.model_dump() for task, trial in leaders.items()})

    def has_fold(self, key: str) -> bool:
        return self._fold_path(key).exists()

    def read_fold(self, key: str) -> FoldResult:
        arrays = safetensors.numpy.load(read_whole(self._fold_path(key)))
        rows, notes = arrays.pop("/rows"), json.loads(arrays.pop("/notes").tobytes())
        return FoldResult(rows, arrays, **notes)

    def write_fold(self, key: str, result: FoldResult) -> None:
        notes = json.dumps({"history": result.history, "seconds": result.seconds}).encode()
        arrays = {"/rows": result.rows, "/notes": np.frombuffer(notes, np.uint8)}
        content = safetensors.numpy.save(
            {name: np.ascontiguousarray(a) for name, a in (arrays | result.probabilities).items()}
        )
        write_atomically(self._fold_path(key), content)

    def checkpoint_path(self, key: str) -> UPath:
        return self.path / "checkpoints" / f"{key}.pt"

    def finished_folds(self, trial: TrialRecord) -> list[FoldRef]:
        return [fold for fold in trial.folds if self.has_fold(fold.key)]

    def predictions(self, trials: Iterable[TrialRecord]) -> pd.DataFrame:
        """The predictions table of these trials' finished folds."""
        tables = [self._predictions(trial) for trial in trials]
        tables = [table for table in tables if table is not None]
        if not tables:
            return pd.DataFrame(columns=PREDICTION_COLUMNS)
        return pd.concat(tables, ignore_index=True).astype({"outer_fold": "Int64"})

    def _predictions(self, trial: TrialRecord) -> pd.DataFrame | None:
        folds = self.finished_folds(trial)
        results = [self.read_fold(fold.key) for fold in folds]
        if not results:
            return None
        tasks = sorted(results[0].probabilities)
        rows = np.concatenate([result.rows for result in results])
        cohort = self.cohort.loc[np.tile(rows, len(tasks))]

        def each_row(field: str) -> np.ndarray:
            values = [getattr(fold, field) for fold in folds]
            return np.tile(np.repeat(values, [len(r.rows) for r in results]), len(tasks))

        labels = [self.cohort[f"label/{task}"].loc[rows] for task in tasks]
        columns = {
            "trial": trial.name,
            "outer_fold": trial.outer_fold,
            **{field: each_row(field) for field in ("repeat", "fold", "split")},
            "row": cohort.index,
            "subject": cohort["subject"].array,
            "case": cohort["case"].array,
            "task": np.repeat(tasks, len(rows)),
            "label": pd.concat(labels).array,
            "probabilities": [p for task in tasks for r in results for p in r.probabilities[task]],
        }
        return pd.DataFrame(columns, columns=PREDICTION_COLUMNS)

    def _fold_path(self, key: str) -> UPath:
        return self.path / "folds" / f"{key}.safetensors"


def _prefix(outer_fold: int | None) -> str:
    return "" if outer_fold is None else f"outer{outer_fold}-"
