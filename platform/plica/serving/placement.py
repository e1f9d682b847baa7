"""Refuse replicas for which Ray would wait without a word."""

import ray
from ray._private.state import state

from plica.cluster import nodes
from plica.errors import ClusterError
from plica.serving.options import Options


def refuse_unplaceable(options: Options, replicas: int) -> None:
    """An update starts its replicas beside the old ones, so only free resources count."""
    if not options.cpus and not options.gpus:
        return
    replicas, machines = max(1, replicas), nodes.machines()
    need = f"{replicas} replica(s) of {options.cpus:g} CPU and {options.gpus:g} GPU"
    if sum(m.count * _room(options, m.cpus, m.gpus) for m in machines) < replicas:
        sizes = ", ".join(dict.fromkeys(f"{m.cpus:g} CPUs and {m.gpus:g} GPUs" for m in machines))
        raise ClusterError(
            f"{need} cannot fit on machines with {sizes}. Lower cpus, gpus or min_replicas."
        )
    free = state.available_resources_per_node().values()
    can_grow = sum(sort.count for sort in machines) > len(free)
    room = sum(_room(options, has.get("CPU", 0), has.get("GPU", 0)) for has in free)
    if room < replicas and not can_grow:
        left = ray.available_resources()
        raise ClusterError(
            f"{need} need more than the {left.get('CPU', 0):g} CPUs and {left.get('GPU', 0):g} "
            "GPUs that are free. An update runs beside the old version until it is ready, so "
            "leave room for both: lower cpus or gpus, or end other work."
        )


def _room(options: Options, cpus: float, gpus: float) -> int:
    asked = [(cpus, options.cpus), (gpus, options.gpus)]
    return min(int(has / each + 1e-9) for has, each in asked if each)
