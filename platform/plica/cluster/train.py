"""Run jobs under Ray Train DDP.

Starting a `TorchTrainer` takes longer than many folds do, so one `fit()` serves job after job.
"""

import asyncio
import os
import pickle
import threading
import uuid
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, WorkerGroupError
from ray.train.torch import TorchConfig, TorchTrainer
from upath import UPath

from plica.cluster.scratch import ray_storage
from plica.errors import TrainingError
from plica.search.capacity import Allocation
from plica.search.jobs import Job
from plica.search.plan import Plan

_POLL_SECONDS = 0.25  # Train waits out one poll at each of its own steps; its default is 2
_IDLE_SECONDS = 15


class WorkerGroup:
    """Starts at its first job, and again after a failure, which may have left it out of step."""

    def __init__(self, plan: Plan, allocation: Allocation, scratch: UPath) -> None:
        self.plan, self.allocation, self.scratch = plan, allocation, scratch
        self._fitting: Future[Any] | None = None
        self._idle = threading.Timer(_IDLE_SECONDS, self.close)

    def attempt(self, job: Job) -> str | None:
        """Why the job failed, if the trial is to blame. A lost worker raises, to be tried again."""
        self._idle.cancel()
        if self._idle.is_alive():
            self._idle.join()
        try:
            return self._attempt(job)
        finally:
            # Tune keeps a spare runner, and another group may be waiting for its workers' places.
            self._idle = threading.Timer(_IDLE_SECONDS, self.close)
            self._idle.daemon = True
            self._idle.start()

    def _attempt(self, job: Job) -> str | None:
        fitting = self._fitting or self._start()
        done = self._mailbox.hand_out.remote(pickle.dumps(job))
        while not fitting.done():
            if ray.wait([done], timeout=_POLL_SECONDS)[0]:
                return ray.get(done)
        try:
            self.close()
        except WorkerGroupError as error:
            for failure in error.worker_failures.values():
                cause = getattr(failure, "_base_exc", failure)
                if isinstance(cause, TrainingError):
                    return str(cause)
                if isinstance(cause, OSError):
                    raise cause from None
            raise
        raise _WorkerLost("the workers ended early")

    def close(self) -> None:
        fitting, self._fitting = self._fitting, None
        if fitting is not None:
            self._mailbox.hand_out.remote(None)
            try:
                fitting.result()
            finally:
                ray.kill(self._mailbox)

    def _start(self) -> Future[Any]:
        os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = str(_POLL_SECONDS)
        given = self.allocation
        beside_me = {"node:__internal_head__": 0.001}
        mailbox = ray.remote(num_cpus=0, resources=beside_me)(_mailbox_class())
        self._mailbox = mailbox.options(scheduling_strategy="DEFAULT").remote(given.workers)
        config = {"plan": self.plan, "mailbox": self._mailbox, "threads": given.threads}
        trainer = TorchTrainer(
            _work,
            train_loop_config=config,
            torch_config=TorchConfig(backend=given.backend),
            scaling_config=ScalingConfig(
                num_workers=given.workers,
                use_gpu=given.gpus > 0,
                resources_per_worker={"CPU": given.cpus, "GPU": given.gpus},
            ),
            run_config=RunConfig(
                name=uuid.uuid4().hex,  # Train silently resumes any earlier run of the same name
                failure_config=FailureConfig(max_failures=0),
                **ray_storage(self.scratch),
            ),
        )
        self._fitting = ThreadPoolExecutor(1).submit(trainer.fit)
        return self._fitting


class _WorkerLost(Exception):
    pass


def _mailbox_class() -> type:
    """Defined locally so that it travels by value, and its process imports nothing of plica's."""

    class Mailbox:
        def __init__(self, workers: int) -> None:
            self.workers = workers
            self.inboxes: dict[int, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)

        async def hand_out(self, job: bytes | None) -> None:
            """Returns once every worker has finished it."""
            for rank in range(self.workers):
                self.inboxes[rank].put_nowait(job)
            for inbox in self.inboxes.values():
                await inbox.join()

        async def take(self, rank: int, finished_one: bool) -> bytes | None:
            if finished_one:
                self.inboxes[rank].task_done()
            return await self.inboxes[rank].get()

    return Mailbox


def _work(config: dict[str, Any]) -> None:
    import torch

    from plica.search.worker import Worker

    worker = Worker(config["plan"], config["threads"])
    rank, finished_one = torch.distributed.get_rank(), False
    while job := ray.get(config["mailbox"].take.remote(rank, finished_one)):
        if failure := worker.attempt(pickle.loads(job)):
            # Losing a peer surfaces here as a failed collective, which is no fault of the trial.
            lost_peer = "gloo" in failure.lower() or "nccl" in failure.lower()
            raise _WorkerLost(failure) if lost_peer else TrainingError(failure)
        finished_one = True
