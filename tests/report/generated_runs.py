"""Run folders filled with generated predictions, as a sweep would leave them."""

import numpy as np
import pandas as pd

from plica.runs.folder import RunFolder
from plica.runs.records import FoldRef, FoldResult, RunRecord, TrialRecord
from plica.study.schema import Study
from plica.study.space import variants

CLASSES = {"lesion": ["benign", "malignant"]}
HOSTILE = "<img src=x onerror=alert(1)>"
TWO_TASKS = {"lesion": ["良性", "=1+1"], "kind": ["息肉", "声带白斑", HOSTILE, "癌"]}


class GeneratedRun(RunFolder):
    """Subjects have two rows each. A task's label is the subject's number modulo its classes."""

    def __init__(self, path, subjects=60, classes=CLASSES, locked=0, **sections):
        super().__init__(path)
        self.classes, self.rng = classes, np.random.default_rng(0)
        self.number = np.arange(2 * subjects) // 2
        self.locked = self.number >= subjects - locked
        self.study = Study.model_validate(
            {
                "name": "lesions",
                "data": {"manifest": "manifest.csv", "subject": "patient"},
                "inputs": {"frame": {"kind": "image", "column": "path"}},
                "training": {"lr": {"loguniform": [1e-4, 1e-3]}},
                "tasks": {task: {"column": task} for task in classes},
            }
            | sections
        )
        self.resolved = variants(self.study)[0].settings.model_dump(mode="json")
        columns = {
            "subject": [f"patient-{n:05}" for n in self.number],
            "case": np.arange(2 * subjects).astype(str),
            "locked": self.locked,
            "subgroup/sex": np.where(self.number // 4 % 2, "female", "male"),
        }
        for task, names in classes.items():
            columns[f"label/{task}"] = np.array(names)[self.number % len(names)]
        self.write_cohort(pd.DataFrame(columns))
        self.write(
            RunRecord(
                id="run",
                study=self.study,
                fingerprint={},
                classes=classes,
                objective_tasks=list(classes),
                objective_metric=self.study.search.metric.rpartition("/")[2],
                synthetic=True,
                dropped_rows=0,
            )
        )

    def update(self, **changes):
        self.write(self.read().model_copy(update=changes))

    def probabilities(self, rows, task, signal):
        count = len(self.classes[task])
        truth = np.eye(count)[self.number[rows] % count]
        odds = np.exp(self.rng.normal(size=truth.shape) + signal * truth)
        return (odds / odds.sum(1, keepdims=True)).astype(np.float32)

    def add_trial(self, name, signal, *, folds=5, tasks=None, unseen=None, **record):
        """`unseen` is the signal on the outer fold or on the locked test set, if it was scored."""
        tasks, outer = tasks or list(self.classes), record.get("outer_fold")
        held_out = self.locked if outer is None else self.number // 20 % 3 == outer
        fold = np.where(held_out, -1, self.number // 4 % 5)
        parts = [("validation", k, fold == k, signal) for k in range(folds)]
        if unseen is not None:
            parts.append(("test" if outer is None else "outer", 0, held_out, unseen))
        refs = []
        for split, k, members, strength in parts:
            rows, key = np.flatnonzero(members), f"{name}-{outer}-{split}-{k}"
            found = {task: self.probabilities(rows, task, strength) for task in tasks}
            history = [{f"{tasks[0]}/accuracy": a, f"{tasks[0]}/loss": 1 - a} for a in (0.5, 0.9)]
            self.write_fold(key, FoldResult(rows, found, history, 1.0))
            refs.append(FoldRef(key=key, repeat=0, fold=k, split=split))
        defaults = {"status": "completed" if folds == 5 else "pruned", "settings": {}}
        self.write_trial(
            TrialRecord(
                name=name, parameters={}, resolved=self.resolved, folds=refs, **defaults | record
            )
        )

    def add_search(self, trials=12):
        """The backbone matters and the learning rate does not. One trial is pruned, one failed."""
        for k in range(trials):
            backbone, signal = [("resnet18", 0.4), ("dinov2-small", 1.8)][k % 2]
            lr = 10 ** self.rng.uniform(-5, -3)
            settings = {"inputs.frame.backbone": backbone, "training.lr": lr}
            self.add_trial(f"t{k:02}", signal, folds=2 if k == 2 else 5, settings=settings)
        self.add_trial(f"t{trials}", 0, folds=0, status="failed", reason=f"No memory {HOSTILE}")
        return self
