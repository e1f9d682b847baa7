"""Run one job under Ray Train DDP. One worker group trains all the job's folds."""

import os
import uuid
from typing import Any

from ray.train import FailureConfig, RunConfig, ScalingConfig, WorkerGroupError
from ray.train.torch import TorchConfig, TorchTrainer

from plica.errors import TrainingError
from plica.search.capacity import Allocation
from plica.search.jobs import Job
from plica.search.plan import Plan

_POLL_SECONDS = "0.05"  # Train waits out one poll at every step of its own; the default is 2


def attempt_with_ddp(plan: Plan, job: Job, allocation: Allocation, storage: str) -> str | None:
    """Why the job failed, if the trial is to blame. A lost worker raises, to be tried again."""
    os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = _POLL_SECONDS
    trainer = TorchTrainer(
        _work,
        train_loop_config={"plan": plan, "job": job, "threads": allocation.threads},
        torch_config=TorchConfig(backend=allocation.backend),
        scaling_config=ScalingConfig(
            num_workers=allocation.workers,
            use_gpu=allocation.gpus > 0,
            resources_per_worker={"CPU": allocation.cpus, "GPU": allocation.gpus},
        ),
        # Train resumes any earlier run of the same name, without a word.
        run_config=RunConfig(
            name=uuid.uuid4().hex, storage_path=storage, failure_config=FailureConfig(0)
        ),
    )
    try:
        trainer.fit()
    except WorkerGroupError as error:
        for failure in error.worker_failures.values():
            cause = getattr(failure, "_base_exc", failure)
            if isinstance(cause, TrainingError):
                return str(cause)
            if isinstance(cause, OSError):
                raise cause from None
        raise
    return None


def _work(config: dict[str, Any]) -> None:
    import torch

    from plica.search.in_process import attempt

    torch.set_num_threads(config["threads"])
    failure = attempt(config["plan"], config["job"])
    if failure is not None:
        # Losing a peer surfaces here as a failed collective, which is no fault of the trial.
        lost_peer = "gloo" in failure.lower() or "nccl" in failure.lower()
        raise ConnectionLost(failure) if lost_peer else TrainingError(failure)


class ConnectionLost(Exception):
    pass
