"""The Ray Serve application of one bundle. A Serve file's `import_path` names `build`."""

from typing import TYPE_CHECKING

import ray
from ray import serve
from ray.serve._private import replica

from plica.errors import ClusterError
from plica.models.own import trusting
from plica.runs.bundle import Bundle
from plica.serving.access import HOW_TO_SET_TOKEN, is_loopback, token_digest
from plica.serving.options import AppArgs
from plica.serving.placement import refuse_unplaceable
from plica.serving.releases import Release, make_release, record_release

if TYPE_CHECKING:
    from fastapi import FastAPI

_REPLICA_VARIABLES = {
    "HF_HUB_OFFLINE": "1",
    "OMP_WAIT_POLICY": "PASSIVE",  # idle threads sleep, which leaves the cores to the proxy
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",  # nothing here blocks the event loop
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "1000",
}


@serve.ingress()
class Model:
    """A replica. It takes requests only once it has made a prediction."""

    def __init__(self, release: Release) -> None:
        from plica.serving.engine import Engine  # torch: only replicas wait for it

        _stay_on_loopback()
        self.release = release
        with trusting():
            self.engine = Engine(release.copy_path, release.options)
        record_release(serve.get_replica_context().app_name, release)

    def __serve_build_asgi_app__(self) -> "FastAPI":
        from plica.serving.api import make_api

        return make_api(self.engine, self.release.options, self.release.token_digest)


def build(args: AppArgs) -> serve.Application:
    """Whoever calls this chooses the interfaces, so it always needs a token."""
    digest = token_digest(args.token_file)
    if digest is None:
        raise ClusterError(f"an app from a Serve file needs a token. {HOW_TO_SET_TOKEN}")
    refuse_unplaceable(args, args.min_replicas)
    return application(make_release(Bundle(args.bundle), args, digest))


def application(release: Release) -> serve.Application:
    options, environment = release.options, release.runtime_env
    variables = _REPLICA_VARIABLES | environment.get("env_vars", {})
    window = min(10.0, max(1.0, options.upscale_delay_s))
    deployment = serve.deployment(
        Model,
        ray_actor_options={
            "num_cpus": options.cpus,
            "num_gpus": options.gpus,
            "runtime_env": environment | {"env_vars": variables},
        },
        autoscaling_config={
            "min_replicas": options.min_replicas,
            # Even an app that sleeps at zero must pass a warm-up.
            "initial_replicas": None if options.min_replicas else 1,
            "max_replicas": options.max_replicas,
            "target_ongoing_requests": options.target_requests,
            "upscale_delay_s": options.upscale_delay_s,
            "downscale_delay_s": options.downscale_delay_s,
            "look_back_period_s": 2 * window,
            "metrics_interval_s": window / 2,
        },
        max_ongoing_requests=options.max_batch,
        max_queued_requests=options.max_queue,
        backpressure_config={"status_code": 429, "retry_after_s": 1},
        max_surge_percent=100,  # old replicas stop only when new ones are ready
        max_constructor_retry_count=1,
        graceful_shutdown_timeout_s=options.timeout_s + 5,
        logging_config={"enable_access_log": False},
    )
    # Without a version, going back to the running release after a failed update would restart it.
    deployment._version = f"{release.version}-{release.issued}"
    return deployment.bind(release)


def _stay_on_loopback() -> None:
    """Even on a loopback-only Ray, Serve would open a replica's gRPC port on all interfaces."""
    if is_loopback(ray.util.get_node_ip_address()):
        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, address: add_port(
            server, address.replace("[::]", "127.0.0.1")
        )
