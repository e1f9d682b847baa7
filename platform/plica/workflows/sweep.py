"""A sweep, from the study file to the report and the winner's bundle."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from plica.data.cache import Cache
from plica.data.decoded import Mapper
from plica.data.manifest import Manifest, read_study_manifest
from plica.errors import StudyError
from plica.runs.folder import RunFolder
from plica.runs.lock import sole_writer
from plica.search.plan import Plan
from plica.search.schedule import Schedule
from plica.storage import Location, is_local
from plica.study.load import Overrides, StudyFile
from plica.workflows.open_run import cohort_table, open_run, refuse_foreign_folder
from plica.workflows.prepare import prepare
from plica.workflows.progress import describe_trial, progress_bar, say
from plica.workflows.results import write_results
from plica.workflows.study import open_study


def sweep(
    study: Location,
    *,
    out: Location,
    data: Location | None = None,
    overrides: Overrides = (),
    final: bool = False,
    deploy: bool = False,
    ray: bool = True,
) -> dict[str, Any]:
    """Search a study and return what `summary.json` holds. Call it again to resume.

    `final` scores the locked test set. Without `ray`, trials run in this process, one at a time.
    """
    loaded, run = open_study(study, data, overrides), RunFolder(out)
    if final and (loaded.study.validation.test is None or not loaded.study.search.refit):
        raise StudyError("--final scores the winner's bundle on validation.test: it needs both")
    refuse_foreign_folder(run)
    (_sweep_on_ray if ray else _sweep_here)(loaded, run, final)
    return write_results(run)


def _sweep_here(loaded: StudyFile, run: RunFolder, final: bool) -> None:
    from plica.search.in_process import run_in_process

    if loaded.study.resources.workers_per_fold > 1:
        raise StudyError("resources.workers_per_fold: more than one worker needs Ray")
    with sole_writer(run.path):
        _search(_plan(loaded, read_study_manifest(loaded), run), 1, final, run_in_process)


def _sweep_on_ray(loaded: StudyFile, run: RunFolder, final: bool) -> None:
    from plica.cluster import nodes
    from plica.cluster.connect import connected, refuse_job_folder
    from plica.cluster.tune import run_on_tune

    if is_local(run.path):
        refuse_job_folder(Path(run.path.path), "--out")
    manifest = read_study_manifest(loaded)
    with connected():
        allocation = nodes.allocate_on_cluster(loaded.study.resources)
        with sole_writer(run.path):
            if nodes.has_several_machines():
                nodes.check_visible(run.path, _some_recordings(loaded, manifest))
                plan = _plan(loaded, manifest, run, nodes.spread)
            else:
                plan = _plan(loaded, manifest, run)
            say(f"Trials run {allocation}.")
            _search(plan, allocation.slots, final, partial(run_on_tune, allocation=allocation))


def _plan(
    loaded: StudyFile, manifest: Manifest, run: RunFolder, spread: Mapper | None = None
) -> Plan:
    shared = run.path / "cache" if spread else None
    say(f"Reading {len(manifest.rows):,} rows of {len(set(manifest.subjects)):,} subjects.")
    prepared = prepare(loaded, manifest, Cache(shared=shared), spread or map)
    record = open_run(run, prepared)
    run.write_cohort(cohort_table(prepared))
    cache = Cache(record.id, shared)
    return Plan(loaded, prepared.cohort, prepared.splits, run, cache, record.synthetic)


def _search(plan: Plan, slots: int, final: bool, execute: Callable[[Schedule], None]) -> None:
    schedule = Schedule(plan, slots, final, on_trial=lambda trial: say(describe_trial(trial)))
    with progress_bar(schedule):
        execute(schedule)
    if plan.cache.shared is not None and plan.cache.shared.exists():
        # It holds patients' pictures, and a run is something that people pass on.
        plan.cache.shared.fs.rm(plan.cache.shared.path, recursive=True)


def _some_recordings(loaded: StudyFile, manifest: Manifest) -> list[str]:
    sound = [at for at in range(len(manifest.rows)) if at not in manifest.problems]
    files = [name for name, source in loaded.sources.items() if source.kind != "text"]
    values = [manifest.cells[name][at].value for name in files for at in sound[:1] + sound[-1:]]
    return [value for value in values if value]
