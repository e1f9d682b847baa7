"""A sweep, from the study file to the report and the winner's bundle."""

from collections.abc import Callable
from functools import partial

from plica.audit import audit
from plica.data.cache import Cache
from plica.data.decoded import Mapper
from plica.data.manifest import Manifest, read_study_manifest
from plica.errors import PlicaError, StudyError
from plica.models.own import source_digests, trusting
from plica.report.summary import Summary
from plica.runs.bundle import Bundle
from plica.runs.folder import RunFolder
from plica.runs.lock import sole_writer
from plica.search.plan import Plan
from plica.search.schedule import Schedule
from plica.storage import Location, refuse_job_folder, remove_tree
from plica.study.load import Overrides, StudyFile
from plica.workflows.cards import write_cards
from plica.workflows.curves import check_tracking, write_curves
from plica.workflows.open_run import open_run, record_cohort, refuse_foreign_folder
from plica.workflows.prepare import prepare
from plica.workflows.progress import describe_trial, progress_bar, say
from plica.workflows.results import write_results
from plica.workflows.study import open_study, trial_variants


def sweep(
    study: Location,
    *,
    out: Location,
    data: Location | None = None,
    overrides: Overrides = (),
    final: bool = False,
    deploy: bool = False,
    ray: bool = True,
) -> Summary:
    """Search a study and return what `summary.json` holds. Call it again to resume.

    `final` scores the locked test set, and `deploy` serves the winners on the running cluster.
    Without `ray`, trials run in this process, one at a time.
    """
    loaded, run = open_study(study, data, overrides), RunFolder(out)
    if (final or deploy) and not loaded.study.search.refit:
        raise StudyError("--final and --deploy need the winner's bundle: remove search.refit")
    if final and loaded.study.validation.test is None:
        raise StudyError("--final scores a locked test set: add validation.test")
    if not ray and (deploy or loaded.study.resources.workers_per_fold > 1):
        raise StudyError("--deploy and resources.workers_per_fold need Ray: remove --no-ray")
    check_tracking(loaded.study)
    refuse_job_folder(run.path)
    refuse_foreign_folder(run)
    if ray:
        return _sweep_on_ray(loaded, run, final, deploy)

    from plica.search.worker import run_in_process

    manifest = read_study_manifest(loaded)
    with sole_writer(run.path):
        return _search(_plan(loaded, manifest, run), 1, final, run_in_process)


def _sweep_on_ray(loaded: StudyFile, run: RunFolder, final: bool, deploy: bool) -> Summary:
    from plica.cluster import nodes
    from plica.cluster.connect import connected
    from plica.cluster.tune import run_on_tune

    manifest = read_study_manifest(loaded)
    with connected(private=False if deploy else None):
        allocation = nodes.allocate_on_cluster(loaded.study.resources)
        if note := nodes.busy_note():
            say(note)
        with sole_writer(run.path):
            spread = nodes.spread if nodes.has_several_machines() else None
            if spread:
                with nodes.marker_in(run.path) as marker:
                    nodes.check_visible([marker, *_some_recordings(loaded, manifest)])
            plan = _plan(loaded, manifest, run, spread)
            say(f"Trials run {allocation}.")
            execute = partial(run_on_tune, allocation=allocation, say=say)
            summary = _search(plan, allocation.slots, final, execute)
        if deploy:
            from plica.serving import deploy as serving

            bundles = [Bundle(run.bundle_path(task)).path for task in run.read().winners]
            with trusting():
                summary["endpoints"] = serving.deploy(bundles)
    return summary


def _plan(
    loaded: StudyFile, manifest: Manifest, run: RunFolder, spread: Mapper | None = None
) -> Plan:
    say(f"Reading {len(manifest.rows):,} rows of {len(set(manifest.subjects)):,} subjects.")
    cache = Cache(shared=run.cache_path if spread else None)
    try:
        prepared = prepare(loaded, manifest, cache, spread or map)
        record = open_run(run, prepared)
    except PlicaError:
        remove_tree(run.cache_path)
        raise
    specs = [spec for settings in trial_variants(loaded) for spec in settings.inputs.values()]
    own_code = source_digests(spec.backbone for spec in specs)
    audited = audit(prepared, cache)
    record_cohort(run, record, prepared, audited)
    for finding in audited.findings:
        say(f"Note: {finding['message']}")
    scoped = Cache(record.id, cache.shared)
    return Plan(loaded, prepared.cohort, prepared.splits, run, scoped, record.synthetic, own_code)


def _search(plan: Plan, slots: int, final: bool, execute: Callable[[Schedule], None]) -> Summary:
    schedule = Schedule(plan, slots, final, on_trial=lambda trial: say(describe_trial(trial)))
    with progress_bar(schedule):
        execute(schedule)
    # The cache holds patients' pictures, and a run is something that people pass on.
    remove_tree(plan.run.cache_path)
    for leftover in ("checkpoints", "leaders"):
        remove_tree(plan.run.path / leftover)
    summary = write_results(plan.run)
    write_cards(plan.run, summary)
    write_curves(plan.run)
    return summary


def _some_recordings(loaded: StudyFile, manifest: Manifest) -> list[str]:
    sound = [at for at in range(len(manifest.rows)) if at not in manifest.problems]
    files = [name for name, source in loaded.sources.items() if source.is_file]
    values = [manifest.cells[name][at].value for name in files for at in sound[:1] + sound[-1:]]
    return [value for value in values if value]
