"""What in a cohort could make a score misleading. It never reads the locked test set's labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plica.audit import voice
from plica.audit.cohort_table import describe_classes, find_small_classes
from plica.audit.covariates import read_covariates
from plica.audit.duplicates import find_duplicates
from plica.audit.restating import sort_out
from plica.audit.shortcuts import find_shortcuts
from plica.audit.target import development_targets
from plica.audit.wording import find_label_in_text
from plica.data.cache import Cache
from plica.data.prepared import Prepared


@dataclass(frozen=True)
class Audit:
    """Findings and tables are passed on, so they hold aggregates and line numbers only."""

    findings: list[dict[str, Any]] = field(default_factory=list)
    """Each has a `kind` and a `message`, and a `column`, `task` or `input` where one applies."""
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The rows of each table, by its title."""
    baselines: dict[str, np.ndarray] = field(default_factory=dict)
    """For each task with any covariate, rows x classes: probabilities from the covariates alone,
    by a model that never saw that row's subject."""


def audit(prepared: Prepared, cache: Cache) -> Audit:
    cohort, table, loaded = prepared.cohort, prepared.manifest.table, prepared.loaded
    specs = prepared.decoded_as
    files = {name: spec for name, spec in specs.items() if spec.is_file}
    covariates = read_covariates(table, loaded, cohort, cache)
    result = Audit()
    for name, spec in files.items():
        result.findings.extend(find_duplicates(name, spec, cohort, table.index.to_numpy(), cache))

    for target in development_targets(cohort, prepared.splits, loaded.study.validation.seed):
        candidates, restating, doubts = sort_out(covariates, target)
        shortcuts = find_shortcuts(candidates, target)
        result.findings.extend([*shortcuts.findings, *doubts, *find_small_classes(target)])
        for name in (name for name in specs if name not in files):
            result.findings.extend(find_label_in_text(name, loaded, cohort, target, restating))
        result.tables[f"subjects by {target.task}"] = describe_classes(candidates, target)
        result.tables[f"predicting {target.task} without the recordings"] = [
            *shortcuts.scores,
            *(
                {"from": column.name, "note": "left out: it restates a label"}
                for column in restating
            ),
        ]
        if shortcuts.baseline is not None:
            result.baselines[target.task] = shortcuts.baseline

    for name in (name for name, spec in files.items() if spec.kind == "audio"):
        similarity = voice.device_similarity(name, specs[name], cohort, covariates, cache)
        result.tables[f"similarity of the devices that recorded {name}"] = similarity
        result.tables[f"what mp3 does to {name}"] = voice.mp3_losses(name, loaded, cohort, cache)
    for title in [title for title, rows in result.tables.items() if not rows]:
        del result.tables[title]
    return result
