"""Start a run, or confirm that an existing one is of the same study and data."""

import uuid

import numpy as np
import pandas as pd

from plica.audit import Audit
from plica.data.labels import one_spelling
from plica.data.prepared import Prepared
from plica.errors import InputError
from plica.models.defaults import local_weights
from plica.runs.folder import RunFolder
from plica.runs.records import RunRecord
from plica.search.plan import objective_of
from plica.storage import digest, file_digest
from plica.study.load import StudyFile


def refuse_foreign_folder(run: RunFolder) -> None:
    if run.path.is_file():
        raise InputError(f"--out {run.path} is a file. Name a new folder.")
    entries = run.path.iterdir() if run.path.exists() and not run.exists() else ()
    if any(not entry.name.startswith(".") for entry in entries):
        raise InputError(f"--out {run.path} holds other files. Name a new or empty folder.")


def open_run(run: RunFolder, prepared: Prepared) -> RunRecord:
    loaded, fingerprint = prepared.loaded, _fingerprint(prepared)
    objective = objective_of(loaded)
    record = RunRecord(
        id=uuid.uuid4().hex,
        study=loaded.study,
        fingerprint=fingerprint,
        classes=prepared.cohort.classes,
        objective_tasks=list(objective.tasks),
        objective_metric=objective.metric,
        synthetic=prepared.synthetic,
        dropped_rows=prepared.manifest.dropped,
    )
    if run.exists():
        earlier = run.read()
        changed = [
            part for part, value in fingerprint.items() if earlier.fingerprint[part] != value
        ]
        if changed and any(map(run.finished_folds, run.trials())):
            raise InputError(
                f"{run.path} holds a sweep with different {', '.join(changed)}, and their results "
                "cannot be mixed. Undo the change, or choose another --out."
            )
        if changed:
            run.forget_trials()
        else:
            record = earlier.model_copy(update={"study": loaded.study})
    run.write(record)
    return record


def record_cohort(run: RunFolder, record: RunRecord, prepared: Prepared, audit: Audit) -> None:
    cohort, table = prepared.cohort, prepared.manifest.table
    columns = {
        "subject": cohort.subjects,
        "case": cohort.cases,
        "locked": np.isin(np.arange(len(cohort.rows)), prepared.splits.final.scored),
        **{f"label/{task}": cohort.label_names(task) for task in cohort.classes},
        **{
            f"subgroup/{column}": one_spelling(table[column]).to_numpy()
            for column in prepared.loaded.study.data.subgroups
        },
        **{f"baseline/{task}": list(values) for task, values in audit.baselines.items()},
    }
    run.write_cohort(pd.DataFrame(columns, index=pd.Index(cohort.rows, name="row")))
    run.write(record.model_copy(update={"findings": audit.findings, "audit": audit.tables}))


def _fingerprint(prepared: Prepared) -> dict[str, str]:
    study, splits = prepared.loaded.study, prepared.splits
    every_split = [splits.final, *(split for own in splits.searches.values() for split in own)]
    tasks = {name: [task.weight, task.mirror] for name, task in study.tasks.items()}
    return {
        "data": prepared.cohort.fingerprint(),
        "folds": digest(study.validation.seed, [split.scored.tolist() for split in every_split]),
        "inputs": digest(study.inputs, list(study.inputs)),
        "tasks": digest(tasks, list(tasks)),
        "model": digest(study.model),
        "training": digest(study.training),
        "search settings": digest(study.search.metric, study.search.winners, study.sampler),
        "backbone files": _weight_files(prepared.loaded),
    }


def _weight_files(loaded: StudyFile) -> str:
    specs = [spec for point in loaded.variants for spec in point.settings.inputs.values()]
    places = {path for spec in specs for path in local_weights(spec, loaded.path).values()}
    files = {file for place in places for file in [place, *place.glob("*")] if file.is_file()}
    return digest(sorted(map(file_digest, files)))
