import pytest

from plica import ClusterError
from plica.search.capacity import Machines, allocate
from plica.study.schema import Resources

LAPTOP = [Machines(2, 0)]
CLOUD = [Machines(0, 0), Machines(48, 4, count=3)]


@pytest.mark.parametrize(
    ("machines", "asked", "busy", "expected"),
    [
        (LAPTOP, {}, 0, (1, 0, 2, "gloo")),
        (LAPTOP, {"workers_per_fold": 2}, 0, (1, 0, 1, "gloo")),
        (LAPTOP, {"workers_per_fold": 2}, 0.5, (0.75, 0, 1, "gloo")),
        ([Machines(64, 0)], {"concurrent_trials": 3}, 0, (4, 0, 3, "gloo")),
        (CLOUD, {"workers_per_fold": 6}, 0, (12, 1, 2, "nccl")),
        (CLOUD, {"gpus_per_worker": 0.25}, 0, (3, 0.25, 48, "gloo")),
        (CLOUD, {"gpus_per_worker": 0.4}, 0, (4, 0.4, 24, "gloo")),
    ],
)
def test_workers_fill_the_cluster(machines, asked, busy, expected):
    given = allocate(Resources(**asked), machines, busy)
    assert (given.cpus, given.gpus, given.slots, given.backend) == expected


@pytest.mark.parametrize(
    ("machines", "asked"),
    [
        (LAPTOP, {"workers_per_fold": 3}),
        (LAPTOP, {"gpus_per_worker": 1}),
        (CLOUD, {"workers_per_fold": 13}),
        (CLOUD, {"cpus_per_worker": 50}),
    ],
)
def test_what_could_never_start_is_refused(machines, asked):
    with pytest.raises(ClusterError, match="have room for"):
        allocate(Resources(**asked), machines)
