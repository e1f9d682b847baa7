"""Everything that a sweep does before its first trial, and the plan for the rest."""

import os
from typing import Any

from plica.audit import audit
from plica.data.cache import Cache
from plica.data.decoded import decoded_pieces
from plica.data.manifest import read_study_manifest
from plica.data.prepared import Prepared
from plica.errors import ClusterError
from plica.search.capacity import Machines, allocate
from plica.search.proposals import Proposer
from plica.study.load import StudyFile
from plica.study.schema import Resources
from plica.study.space import sampler_in_effect
from plica.workflows.prepare import prepare


def check_study(loaded: StudyFile) -> dict[str, Any]:
    cache, study = Cache(), loaded.study
    prepared = prepare(loaded, read_study_manifest(loaded), cache)
    cohort, splits = prepared.cohort, prepared.splits
    audited, trials = audit(prepared, cache), Proposer(study).total
    return {
        "name": study.name,
        "rows": len(cohort.rows),
        "subjects": len(set(cohort.subjects)),
        "dropped_rows": prepared.manifest.dropped,
        "tasks": {
            task: {
                label: len(set(cohort.subjects[cohort.labels[task] == at]))
                for at, label in enumerate(classes)
            }
            for task, classes in cohort.classes.items()
        },
        "plan": {
            "trials": trials,
            "sampler": sampler_in_effect(study),
            "folds": len(splits.searches[None]),
            "most_fits": trials * sum(map(len, splits.searches.values())) + len(splits.outer),
            "locked_subjects": len(set(cohort.subjects[splits.final.scored])),
            "resources": _resources(study.resources),
            "cache_bytes": _cache_bytes(prepared, cache),
        },
        "findings": audited.findings,
        "audit": audited.tables,
    }


def describe_check(checked: dict[str, Any]) -> str:
    plan = checked["plan"]
    lines = [
        f"{checked['name']}: {checked['rows']:,} rows of {checked['subjects']:,} subjects, "
        f"{checked['dropped_rows']} rows dropped, {plan['locked_subjects']} subjects locked away",
        *(
            f"  {task}: " + ", ".join(f"{label} ({count})" for label, count in subjects.items())
            for task, subjects in checked["tasks"].items()
        ),
        f"Plan:      {plan['trials']} trials ({plan['sampler']}) x {plan['folds']} folds, "
        f"at most {plan['most_fits']:,} fits",
        f"Resources: {plan['resources']}",
        f"Cache:     {plan['cache_bytes'] / 2**20:,.0f} MiB of decoded recordings, "
        "and as much again for each other size or rate that is searched",
        *(f"Note:      {finding['message']}" for finding in checked["findings"]),
    ]
    return "\n".join(lines)


def _resources(resources: Resources) -> str:
    """On the running cluster, or else on this machine. The sweep may be meant for another."""
    import torch

    from plica.cluster.connect import connected, running_cluster
    from plica.cluster.nodes import allocate_on_cluster

    try:
        if running_cluster() is None:
            here = Machines(os.cpu_count() or 1, torch.cuda.device_count())
            return f"on this machine, {allocate(resources, [here])}"
        with connected():
            return f"on the cluster, {allocate_on_cluster(resources)}"
    except ClusterError as error:
        return f"cannot run here. {error}"


def _cache_bytes(prepared: Prepared, cache: Cache) -> int:
    files = {name: spec for name, spec in prepared.decoded_as.items() if spec.is_file}
    stored = [decoded_pieces(cache, spec, prepared.cohort.cells[n]) for n, spec in files.items()]
    return sum(pieces.nbytes for pieces in stored)
