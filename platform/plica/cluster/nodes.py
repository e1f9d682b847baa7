"""What the cluster's machines offer, and what they can see."""

import uuid
from collections.abc import Callable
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
    busy = ray.cluster_resources().get("CPU", 0) - ray.available_resources().get("CPU", 0)
    return allocate(resources, machines(), busy)


def machines() -> list[Machines]:
    """All that the autoscaler may start or, without one, those that are up."""
    config = state.get_cluster_config()
    groups = [group for group in getattr(config, "node_group_configs", ()) if group.resources]
    counted = [(dict(g.resources), _UNLIMITED if g.max_count < 0 else g.max_count) for g in groups]
    counted = counted or [(node["Resources"], 1) for node in _nodes()]
    return [Machines(has.get("CPU", 0), has.get("GPU", 0), count) for has, count in counted]


def has_several_machines() -> bool:
    return len(_nodes()) > 1 or sum(sort.count for sort in machines()) > 1


def check_visible(run: UPath, recordings: list[str]) -> None:
    """Fail now, rather than in the first trial, if a node cannot reach the run or the data."""
    marker = run / f".seen-{uuid.uuid4().hex}"
    write_atomically(marker, b"")
    paths = {str(marker): run} | {location: UPath(location) for location in recordings}
    look, nodes = ray.remote(num_cpus=0)(_first_missing), _nodes()
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    try:
        unseen = ray.get([look.options(scheduling_strategy=p).remote([*paths]) for p in places])
    finally:
        marker.unlink()
    for node, missing in zip(nodes, unseen, strict=True):
        if missing is not None:
            raise ClusterError(
                f"the node at {node['NodeManagerAddress']} cannot see {paths[missing]}. "
                "Use a folder that every node mounts, or a bucket."
            )


def spread(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """`map`, over the cluster."""
    task = ray.remote(scheduling_strategy="SPREAD")(lambda item: function(item))
    return ray.get([task.remote(item) for item in items])


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _first_missing(locations: list[str]) -> str | None:
    return next((location for location in locations if not UPath(location).exists()), None)
