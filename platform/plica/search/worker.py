"""Do a job. Under DDP, every worker of a group runs the same one."""

import time
from functools import partial

import torch

from plica.errors import PlicaError
from plica.inference.predictor import Predictor
from plica.inference.table import predict_cells
from plica.models.defaults import complete
from plica.runs.bundle import Bundle, BundleRecord
from plica.runs.bundled_network import save_network
from plica.runs.records import FoldResult, TrialRecord
from plica.search.jobs import FoldJob, Job, RefitJob, TestJob
from plica.search.plan import Plan
from plica.stats.decoder import Decoder
from plica.stats.objective import is_hopeless
from plica.study.schema import Data
from plica.training.checkpoint import Checkpoint
from plica.training.group import Group
from plica.training.learner import Learner


def run_job(plan: Plan, job: Job) -> None:
    """Results go to the run folder, so running a job again does only what is left."""
    match job:
        case FoldJob():
            _train_folds(plan, job)
        case RefitJob():
            _refit(plan, job)
        case TestJob():
            _score_test_set(plan, job)


def reason_for(error: BaseException) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate" in str(error):
        return "out of memory. Lower training.batch_size, or the input's size."
    return str(error) if isinstance(error, PlicaError) else f"{type(error).__name__}: {error}"


def _train_folds(plan: Plan, job: FoldJob) -> None:
    group, learner = Group(), None
    for at, (key, split) in enumerate(job.folds):
        if group.agree(plan.run.has_fold(key)):
            continue
        if at and group.agree(group.leads and job.may_prune and _is_hopeless(plan, job.trial)):
            return
        started = time.monotonic()
        learner = learner or Learner(
            plan.cohort, complete(job.settings, plan.loaded.path), plan.cache
        )
        checkpoint = Checkpoint(plan.run.checkpoint_path(key))
        network, history = learner.train(split.train, plan.seed(split), checkpoint)
        probabilities = learner.predict(network, split.scored)
        if group.leads:
            rows, seconds = plan.cohort.rows[split.scored], time.monotonic() - started
            plan.run.write_fold(key, FoldResult(rows, probabilities, history, seconds))
            checkpoint.discard()


def _is_hopeless(plan: Plan, trial: TrialRecord) -> bool:
    """Whether the trial trails the leader in everything that it could win."""
    leaders = plan.run.read_leaders(trial.outer_fold)
    trained = trial.resolved["weights"].keys()
    contests = {name: goal for name, goal in plan.objectives.items() if trained >= {*goal.tasks}}
    if not contests or not contests.keys() <= leaders.keys():
        return False
    own, classes = plan.run.predictions([trial]), plan.cohort.classes
    return all(
        is_hopeless(own, plan.run.predictions([leaders[name]]), classes, goal)
        for name, goal in contests.items()
    )


def _refit(plan: Plan, job: RefitJob) -> None:
    study, split = plan.study, plan.splits.final
    settings = complete(job.settings, plan.loaded.path)
    learner = Learner(plan.cohort, settings, plan.cache)
    checkpoint = Checkpoint(plan.run.checkpoint_path(job.origin))
    network, _ = learner.train(split.train, plan.seed(split), checkpoint)
    if not learner.group.leads:
        return
    classes = {task: plan.cohort.classes[task] for task in settings.weights}
    table = plan.run.predictions([job.trial])
    targets = {name: task.sensitivity for name, task in study.tasks.items() if task.sensitivity}
    record = BundleRecord(
        name=study.name,
        origin=job.origin,
        settings=settings,
        classes=classes,
        label_columns={task: study.tasks[task].column for task in classes},
        data=Data(manifest="", **study.data.model_dump(include={"subject", "case", "subgroups"})),
        feature_shapes=[list(shape) for shape in learner.shapes],
        decoder=Decoder.fit(table[table["split"] == "validation"], classes, sensitivity=targets),
        synthetic=plan.synthetic,
    )
    fill = partial(save_network, learner.standalone(network), settings)
    for task in job.winner_of:
        named = record.model_copy(update={"name": f"{study.name}-{task}" if task else study.name})
        Bundle(plan.run.bundle_path(task)).write(named, fill)
    checkpoint.discard()


def _score_test_set(plan: Plan, job: TestJob) -> None:
    """With the bundle itself, so that the score is the endpoint's."""
    if Group().leads:
        started, rows = time.monotonic(), plan.splits.final.scored
        cells = {name: [own[at] for at in rows] for name, own in plan.cohort.cells.items()}
        probabilities = predict_cells(Predictor(plan.run.bundle_path()), cells)
        result = FoldResult(plan.cohort.rows[rows], probabilities, [], time.monotonic() - started)
        plan.run.write_fold(job.key, result)
