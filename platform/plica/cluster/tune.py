"""Run a schedule's jobs as Ray Tune trials."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.search import Searcher
from upath import UPath

from plica.cluster.nodes import machines
from plica.cluster.scratch import ray_storage
from plica.errors import ClusterError
from plica.search.capacity import Allocation, allocate
from plica.search.jobs import Job
from plica.search.plan import Plan
from plica.search.schedule import Schedule
from plica.storage import remove_tree

_RETRIES = 3
_LOOK_SECONDS = 10
_PATIENCE_SECONDS = 600
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the run folder is what resumes a sweep
    "TUNE_WARN_THRESHOLD_S": "1e9",
    "RAY_AIR_NEW_OUTPUT": "0",
}


def run_on_tune(schedule: Schedule, allocation: Allocation, say: Callable[[str], None]) -> None:
    scratch = schedule.plan.run.path / "ray"
    runner = tune.with_parameters(
        _Runner, plan=schedule.plan, allocation=allocation, scratch=scratch
    )
    needs = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    if allocation.workers > 1:
        # The trial only waits for its workers. Were it to hold a CPU, they might never get theirs.
        needs = {"node:__internal_head__": 0.001}
    searcher = _ScheduleSearcher(schedule)
    tuner = tune.Tuner(
        tune.with_resources(runner, tune.PlacementGroupFactory([needs])),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            num_samples=-1,
            max_concurrent_trials=allocation.slots,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            **ray_storage(scratch),
            failure_config=tune.FailureConfig(max_failures=_RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[_Watcher(searcher, allocation, say)],
            verbose=0,
        ),
    )
    try:
        with patch.dict(os.environ, _SETTINGS), redirect_stdout(sys.stderr):
            tuner.fit()
    except tune.TuneError:
        if searcher.error is None:
            raise
    finally:
        remove_tree(scratch)
    if searcher.error is not None:
        raise searcher.error


class _Runner(tune.Trainable):
    """A process that is reused from job to job, so that imports are paid for once."""

    def setup(self, config: Any, plan: Plan, allocation: Allocation, scratch: UPath) -> None:
        if allocation.workers > 1:
            from plica.cluster.train import WorkerGroup

            self.worker: Any = WorkerGroup(plan, allocation, scratch)
        else:
            from plica.search.worker import Worker

            self.worker = Worker(plan, allocation.threads)

    def step(self) -> dict[str, Any]:
        try:
            return {"done": True, "failure": self.worker.attempt(self.config["job"].job)}
        except OSError as error:
            return {"done": True, "failure": None, "fault": error}

    def reset_config(self, new_config: Any) -> bool:
        return True

    def cleanup(self) -> None:
        self.worker.close()


class _Parcel:
    """Keeps Tune from printing and copying a job, whose folds may list many rows."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __repr__(self) -> str:
        return self.job.trial.name

    def __deepcopy__(self, memo: Any) -> "_Parcel":
        return self


class _ScheduleSearcher(Searcher):
    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self.schedule = schedule
        self.jobs: dict[str, Job] = {}
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> Any:
        try:
            job = None if self.error else self.schedule.next_job()
        except Exception as error:
            job, self.error = None, error
        if job is None:
            return Searcher.FINISHED if self.error or self.schedule.is_over else None
        self.jobs[trial_id] = job
        return {"job": _Parcel(job)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if not error:
            self.end(trial_id, result["failure"], result.get("fault"))

    def end(self, trial_id: str, failure: str | None, fault: OSError | None = None) -> None:
        job, self.error = self.jobs.pop(trial_id), self.error or fault
        try:
            if fault is None:
                self.schedule.finish(job, failure)
        except Exception as error:  # raised once Tune has wound down, and not wrapped by it
            self.error = self.error or error

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its searcher, but nothing restores it


class _Watcher(tune.Callback):
    """Notices what Tune would wait on, or pass over, without a word."""

    def __init__(
        self, searcher: _ScheduleSearcher, allocation: Allocation, say: Callable[[str], None]
    ) -> None:
        self.searcher, self.allocation, self.say = searcher, allocation, say
        self.looked = time.monotonic()
        self.short_since: float | None = None

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if (now := time.monotonic()) - self.looked < _LOOK_SECONDS:
            return
        self.looked = now
        try:
            allocate(self.allocation.as_request(), machines())
        except ClusterError as error:
            if self.short_since is None:
                self.short_since = now
                self.say(f"A machine was lost. Waiting up to {_PATIENCE_SECONDS} s for another.")
            if now - self.short_since > _PATIENCE_SECONDS:
                self.searcher.error = ClusterError(f"{error} Then run the sweep again to resume.")
                raise tune.TuneError from None
        else:
            self.short_since = None

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        detail = str(trial.get_error() or "").strip().splitlines() or ["no reason is known"]
        reason = f"its worker was lost {_RETRIES + 1} times, perhaps for lack of memory"
        self.searcher.end(trial.trial_id, f"{reason} ({detail[-1][:200]})")
