"""What the cluster's machines offer, and what they can see."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray._private.state import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from upath import UPath

from plica.errors import ClusterError
from plica.search.capacity import Allocation, Machines, allocate
from plica.storage import write_atomically
from plica.study.schema import Resources

_UNLIMITED = 1000


def allocate_on_cluster(resources: Resources) -> Allocation:
    return allocate(resources, machines(), _busy("CPU"))


def busy_note() -> str | None:
    """What others hold, and so what this work may have to wait for."""
    held = [f"{amount:g} {name}" for name in ("CPU", "GPU") if (amount := _busy(name)) > 0]
    return (
        f"Other work holds {' and '.join(held)}; trials wait for what they lack." if held else None
    )


def _busy(resource: str) -> float:
    return ray.cluster_resources().get(resource, 0) - ray.available_resources().get(resource, 0)


def machines() -> list[Machines]:
    """All that the autoscaler may start or, without one, those that are up."""
    config = state.get_cluster_config()
    groups = [group for group in getattr(config, "node_group_configs", ()) if group.resources]
    counted = [(dict(g.resources), _UNLIMITED if g.max_count < 0 else g.max_count) for g in groups]
    counted = counted or [(node["Resources"], 1) for node in _nodes()]
    return [Machines(has.get("CPU", 0), has.get("GPU", 0), count) for has, count in counted]


def has_several_machines() -> bool:
    return len(_nodes()) > 1 or sum(sort.count for sort in machines()) > 1


def check_visible(locations: list[str]) -> None:
    """Fail now, rather than in the first trial, if a node cannot reach one of these files."""
    look, nodes = ray.remote(num_cpus=0)(_first_missing), _nodes()
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    unseen = ray.get([look.options(scheduling_strategy=p).remote(locations) for p in places])
    for node, missing in zip(nodes, unseen, strict=True):
        if missing is not None:
            raise ClusterError(
                f"the node at {node['NodeManagerAddress']} cannot see {UPath(missing).parent}. "
                "Use a folder that every node mounts, or a bucket."
            )


@contextmanager
def marker_in(folder: UPath) -> Iterator[str]:
    """A new file, which tells a shared folder from one that only has the same name."""
    marker = folder / f".seen-{uuid.uuid4().hex}"
    write_atomically(marker, b"")
    try:
        yield str(marker)
    finally:
        marker.unlink()


def spread(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """`map`, over the cluster."""
    task = ray.remote(scheduling_strategy="SPREAD")(lambda item: function(item))
    return ray.get([task.remote(item) for item in items])


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _first_missing(locations: list[str]) -> str | None:
    return next((location for location in locations if not UPath(location).exists()), None)
