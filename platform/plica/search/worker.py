"""Do a job. Under DDP, every worker of a group runs the same one."""

import time
from functools import partial

import torch

from plica.errors import PlicaError
from plica.hardware import keep_freed_memory
from plica.inference.predictor import Predictor
from plica.inference.table import predict_cells
from plica.models.defaults import complete
from plica.models.own import trusting
from plica.runs.bundle import Bundle, BundleRecord
from plica.runs.bundled_network import save_network
from plica.runs.records import FoldResult, TrialRecord
from plica.search.jobs import FoldJob, Job, RefitJob, TestJob
from plica.search.plan import Plan
from plica.search.schedule import Schedule
from plica.stats.decoder import Decoder
from plica.stats.objective import is_hopeless
from plica.study.schema import Data
from plica.study.settings import Settings
from plica.training.checkpoint import Checkpoint
from plica.training.group import Group
from plica.training.learner import Learner


class Worker:
    """Keeps the last trial's backbone loaded, since the next job is usually its next fold."""

    def __init__(self, plan: Plan, threads: int | None = None) -> None:
        self.plan, self.threads = plan, threads
        self._learner: Learner | None = None
        keep_freed_memory()

    def attempt(self, job: Job) -> str | None:
        """Why the job failed, if it did. A fault of the disk is no fault of the trial: it raises.

        Results go to the run folder, so running a job again does only what is left.
        """
        if self.threads:
            torch.set_num_threads(self.threads)
        try:
            match job:
                case FoldJob():
                    self._train_folds(job)
                case RefitJob():
                    _refit(self.plan, job, self._learner_for(job.settings))
                case TestJob():
                    self.close()
                    _score_test_set(self.plan, job)
        except OSError:
            raise
        except Exception as error:
            self.close()
            return _reason_for(error)
        return None

    def close(self) -> None:
        self._learner = None

    def _learner_for(self, drawn: Settings) -> Learner:
        settings = complete(drawn, self.plan.loaded.path)
        if self._learner is None or self._learner.settings != settings:
            self.close()  # two backbones may not fit
            self.plan.require_same_code()
            self._learner = Learner(self.plan.cohort, settings, self.plan.cache)
        return self._learner

    def _train_folds(self, job: FoldJob) -> None:
        plan, group = self.plan, Group()
        for key, split in job.folds:
            if group.agree(plan.run.has_fold(key)):
                continue
            if group.agree(group.leads and job.may_prune and _is_hopeless(plan, job.trial)):
                return
            started, learner = time.monotonic(), self._learner_for(job.settings)
            checkpoint = Checkpoint(plan.run.checkpoint_path(key))
            network, history = learner.train(split.train, plan.seed(split), checkpoint)
            probabilities = learner.predict(network, split.scored)
            plan.require_same_code()
            if group.leads:
                rows, seconds = plan.cohort.rows[split.scored], time.monotonic() - started
                plan.run.write_fold(key, FoldResult(rows, probabilities, history, seconds))
                checkpoint.discard()


def run_in_process(schedule: Schedule) -> None:
    """One job after another, where there is no Ray."""
    worker = Worker(schedule.plan)
    while not schedule.is_over:
        if job := schedule.next_job():
            schedule.finish(job, worker.attempt(job))


def _reason_for(error: BaseException) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate" in str(error):
        return "out of memory. Lower training.batch_size, or the input's size."
    return str(error) if isinstance(error, PlicaError) else f"{type(error).__name__}: {error}"


def _is_hopeless(plan: Plan, trial: TrialRecord) -> bool:
    """Whether the trial trails the leader in everything that it could win."""
    leaders = plan.run.read_leaders(trial.outer_fold)
    trained = trial.resolved["weights"].keys()
    contests = {name: goal for name, goal in plan.objectives.items() if trained >= {*goal.tasks}}
    if not contests or not contests.keys() <= leaders.keys():
        return False
    own, classes = plan.run.predictions([trial]), plan.cohort.classes
    return not own.empty and all(
        is_hopeless(own, plan.run.predictions([leaders[name]]), classes, goal)
        for name, goal in contests.items()
    )


def _refit(plan: Plan, job: RefitJob, learner: Learner) -> None:
    study, split, settings = plan.study, plan.splits.final, learner.settings
    checkpoint = Checkpoint(plan.run.checkpoint_path(job.origin))
    network, _ = learner.train(split.train, plan.seed(split), checkpoint)
    if not learner.group.leads:
        return
    classes = {task: plan.cohort.classes[task] for task in settings.weights}
    table = plan.run.predictions([job.trial])
    validated = table[table["split"] == "validation"]
    record = BundleRecord(
        name=study.name,
        origin=job.origin,
        settings=settings,
        classes=classes,
        label_columns={task: study.tasks[task].column for task in classes},
        data=Data(manifest="", **study.data.model_dump(include={"subject", "case", "subgroups"})),
        feature_shapes=[list(shape) for shape in learner.shapes],
        decoder=Decoder.fit(validated, classes, sensitivity=study.sensitivities),
        synthetic=plan.synthetic,
    )
    fill = partial(save_network, learner.standalone(network), settings)
    plan.require_same_code()
    for task in job.winner_of:
        named = record.model_copy(update={"name": f"{study.name}-{task}" if task else study.name})
        Bundle(plan.run.bundle_path(task)).write(named, fill)
    checkpoint.discard()


def _score_test_set(plan: Plan, job: TestJob) -> None:
    """With the bundle itself, so that the score is the endpoint's."""
    if Group().leads:
        started, rows = time.monotonic(), plan.splits.final.scored
        cells = {name: [own[at] for at in rows] for name, own in plan.cohort.cells.items()}
        with trusting():
            probabilities = predict_cells(Predictor(plan.run.bundle_path()), cells)
        result = FoldResult(plan.cohort.rows[rows], probabilities, [], time.monotonic() - started)
        plan.run.write_fold(job.key, result)
