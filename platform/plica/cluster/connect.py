"""Join the running Ray cluster, or start a private one."""

import json
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import ray
from ray._private import node, ray_constants, utils
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

import plica
from plica.errors import ClusterError

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: bind to loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
}


def running_cluster() -> str | None:
    """The address in RAY_ADDRESS, as in a submitted job, or that of a `ray start` here."""
    if address := os.environ.get("RAY_ADDRESS"):
        if address == "local":
            return None
        if "://" in address:
            raise ClusterError(
                f"RAY_ADDRESS is {address}, but plica runs on the cluster. Use `ray job submit`."
            )
        if address != "auto":
            if not _listens(address):
                raise ClusterError(f"nothing answers at {address}, which RAY_ADDRESS names")
            return address
    started = utils.read_ray_address()
    return started if started and _listens(started) else None


@contextmanager
def connected(*, private: bool | None = None, cpus: int | None = None) -> Iterator[None]:
    """A connection that the caller already has is used, and left open.

    `private` is True to ignore a running cluster, and False to require one.
    """
    if ray.is_initialized():
        yield
        return
    address = None if private else running_cluster()
    if address is None and private is False:
        raise ClusterError(
            "no Ray cluster is running. Start one with `ray start --head`, or use `plica serve`."
        )
    with ExitStack() as stack:
        if address is None:
            stack.enter_context(private_settings())
            ray.init("local", num_cpus=cpus, include_dashboard=False, **_QUIET)
        else:
            _join(address)
        stack.callback(ray.shutdown)
        yield


@contextmanager
def private_settings() -> Iterator[None]:
    """Loopback only, a token that no one else has, and no contact with the outside."""
    try:
        with (
            patch.dict(os.environ, _PRIVATE, RAY_AUTH_TOKEN=secrets.token_hex(32)),
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            # This process asks cloud metadata addresses where it is, and has no switch for that.
            patch.object(node.Node, "start_api_server"),
        ):
            os.environ.pop("RAY_ADDRESS", None)
            _reread_token()
            yield
    finally:
        _reread_token()


def _join(address: str) -> None:
    """Workers run this very code, whatever is installed on their machines."""
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    modules = [*plica.__path__, *job.get("runtime_env", {}).get("py_modules", ())]
    with patch.dict(os.environ, RAY_OVERRIDE_JOB_RUNTIME_ENV="1"):  # Ray would not merge the lists
        ray.init(address, runtime_env={"py_modules": modules}, **_QUIET)


def _reread_token() -> None:
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=3).close()
    except (OSError, ValueError):
        return False
    return True
