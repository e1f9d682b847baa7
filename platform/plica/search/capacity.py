"""Fit a study's workers to the machines that a cluster has, or can start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from plica.errors import ClusterError
from plica.study.schema import Resources

_MOST_DEFAULT_CPUS = 4


@dataclass(frozen=True)
class Machines:
    """Some machines of one sort."""

    cpus: float
    gpus: float
    count: int = 1


@dataclass(frozen=True)
class Allocation:
    workers: int
    cpus: float
    gpus: float
    """Of each worker, like `cpus`."""
    slots: int
    """Worker groups that run at once."""
    backend: str

    @property
    def threads(self) -> int:
        return max(1, round(self.cpus))

    def as_request(self) -> Resources:
        return Resources(
            workers_per_fold=self.workers, cpus_per_worker=self.cpus, gpus_per_worker=self.gpus
        )

    def __str__(self) -> str:
        each = f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")
        return f"{self.slots} at once, each on {self.workers} worker(s) of {each}"


def allocate(
    resources: Resources, machines: Sequence[Machines], busy_cpus: float = 0
) -> Allocation:
    """Raises ClusterError for what could never start, which Ray would wait for without a word.

    `busy_cpus` are held by others, such as served apps, perhaps for ever.
    """
    workers, gpus = resources.workers_per_fold, resources.gpus_per_worker
    if gpus is None:
        gpus = 1 if any(sort.gpus for sort in machines) else 0
    all_cpus = sum(sort.cpus * sort.count for sort in machines)
    cpus = resources.cpus_per_worker
    if cpus is None:
        cpus = _default_cpus(machines, workers, gpus)
        free = all_cpus - busy_cpus
        if busy_cpus and 0.1 * workers <= free < cpus * workers:
            cpus = math.floor(100 * free / workers) / 100
    places = sum(sort.count * _places(sort, cpus, gpus) for sort in machines)
    if places < workers:
        all_gpus = sum(sort.gpus * sort.count for sort in machines)
        raise ClusterError(
            f"resources: a fold needs {workers} worker(s) of {cpus:g} CPU and {gpus:g} GPU, but "
            f"the cluster's {all_cpus:g} CPUs and {all_gpus:g} GPUs have room for {places}. Lower "
            "workers_per_fold, cpus_per_worker or gpus_per_worker, or add machines."
        )
    slots = min(places // workers, resources.concurrent_trials or places)
    return Allocation(workers, cpus, gpus, slots, resources.backend or _backend(gpus))


def _default_cpus(machines: Sequence[Machines], workers: int, gpus: float) -> float:
    if shares := [sort.cpus / sort.gpus * gpus for sort in machines if sort.gpus and gpus]:
        return math.floor(100 * min(shares)) / 100 if min(shares) < 1 else math.floor(min(shares))
    # Two trials on half the cores each do more than one trial on all of them.
    half = sum(sort.cpus * sort.count for sort in machines) // (2 * workers)
    return max(1, min(half, _MOST_DEFAULT_CPUS, *(sort.cpus for sort in machines if sort.cpus)))


def _places(sort: Machines, cpus: float, gpus: float) -> int:
    by_cpu = int(sort.cpus / cpus + 1e-9) if cpus else 0
    return min(by_cpu, int(sort.gpus) * int(1 / gpus + 1e-9)) if gpus else by_cpu


def _backend(gpus: float) -> str:
    return "nccl" if gpus == 1 else "gloo"  # NCCL refuses two workers on one GPU
