"""Deploy, roll back and take down apps. Each function needs an open `connected()`."""

import logging
import socket
import time
from collections.abc import Sequence
from typing import Any

import ray
from ray import serve
from ray.serve.context import _get_global_client

from plica.errors import ClusterError, InputError, suggest
from plica.runs.bundle import Bundle
from plica.serving.access import HOW_TO_SET_TOKEN, is_loopback, token_digest
from plica.serving.app import application
from plica.serving.job_code import keep_job_code, release_unused_code
from plica.serving.options import Options
from plica.serving.placement import refuse_unplaceable
from plica.serving.releases import (
    History,
    Release,
    discard,
    make_release,
    read_history,
    write_history,
)
from plica.storage import Location
from plica.study.section import Name, Section, validate

LOOPBACK, PORT = "127.0.0.1", 8000
_START_SECONDS = 900
_PROXY_VARIABLES = {
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "1000",
}


class _Naming(Section):
    name: Name


def deploy(
    bundles: Sequence[Location],
    *,
    port: int | None = None,
    host: str | None = None,
    name: str | None = None,
    options: Options | None = None,
) -> list[str]:
    """Serve each bundle under its study's name, and return the apps' URLs once they answer.

    Serve keeps the host and port with which it first started: by default, 127.0.0.1:8000.
    An app whose update fails goes on with its old version, and ClusterError says why.
    """
    options, named = options or Options(), by_name(bundles, name)
    digest = token_digest(options.token_file)
    for app in named:
        known = _running_history(app)
        if digest is None and known and known.current.token_digest:
            raise ClusterError(f"{app} needs a token, and this would drop it. {HOW_TO_SET_TOKEN}")
    refuse_unplaceable(options, max(1, options.min_replicas) * len(named))
    address = _start_serve(host, port, has_token=digest is not None)
    releases = {app: make_release(bundle, options, digest) for app, bundle in named.items()}
    code = {"runtime_env": keep_job_code()}
    _roll_out({app: release.model_copy(update=code) for app, release in releases.items()})
    return [f"{address}/{app}" for app in named]


def rollback(name: str) -> str:
    """Serve the app's previous model again, with today's token, and return its version."""
    history = _running_history(name)
    if history is None:
        apps = serve.status().applications
        raise ClusterError(f"no app {name!r} is deployed. {suggest(name, apps) if apps else ''}")
    if history.previous is None:
        raise ClusterError(f"{name} has served only one model, so there is none to go back to")
    today = {"issued": time.time(), "token_digest": history.current.token_digest}
    release = history.previous.model_copy(update=today)
    refuse_unplaceable(release.options, release.options.min_replicas)
    _roll_out({name: release})
    return release.version


def take_down(apps: Sequence[str]) -> None:
    """Stop apps, given by name or by URL, and delete their copies. Requests in flight finish."""
    names, running = [app.rpartition("/")[2] for app in apps], serve.status().applications
    if missing := [name for name in names if name not in running]:
        raise ClusterError(f"no app {missing[0]!r} is deployed")
    _get_global_client().delete_apps(names)
    for name in names:
        if history := read_history(name):
            write_history(name, None)
            discard(history.releases)
    release_unused_code()


def by_name(bundles: Sequence[Location], name: str | None = None) -> dict[str, Bundle]:
    named: dict[str, Bundle] = {}
    for bundle in map(Bundle, bundles):
        own = bundle.read().name
        app = validate(_Naming, {"name": name}).name if name else own
        if app in named:
            raise InputError(
                f"{named[app].path} and {bundle.path} would both be served as {app!r}. "
                "Deploy them one at a time, each with its own --name."
            )
        named[app] = bundle
    return named


def refuse_busy_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        reason = error.strerror.partition(" (")[0] if error.strerror else error
        raise ClusterError(f"cannot listen on {host}:{port}: {reason}. Change --port.") from None


def _running_history(name: str) -> History | None:
    return read_history(name) if name in serve.status().applications else None


def _start_serve(host: str | None, port: int | None, *, has_token: bool) -> str:
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    client = _get_global_client(raise_if_no_controller_running=False)
    if client is None:
        host, port = host or LOOPBACK, port or PORT
    else:
        bound = client.http_config
        if (host or bound.host, port or bound.port) != (bound.host, bound.port):
            raise ClusterError(
                f"Serve already listens on {bound.host}:{bound.port}. Leave out --host and "
                "--port, or first end all its apps with `serve shutdown`."
            )
        host, port = str(bound.host), int(bound.port)
    if not has_token and not is_loopback(host):
        raise ClusterError(f"an app on {host} needs a token. {HOW_TO_SET_TOKEN}")
    if client is None:
        refuse_busy_port(host, port)
        serve.start(
            proxy_location="HeadOnly" if is_loopback(host) else "EveryNode",
            http_options={"host": host, "port": port},
            logging_config={"enable_access_log": False},
            controller_options={"runtime_env": {"env_vars": _PROXY_VARIABLES}},
        )
    shown = ray.util.get_node_ip_address() if host in ("0.0.0.0", "::") else host
    return f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"


def _roll_out(releases: dict[str, Release]) -> None:
    before = {name: _running_history(name) for name in releases}
    failures = _run(releases)
    for name in failures:
        history = before[name]
        if history is None:
            serve.delete(name)
        else:  # or the next replica to start would be the broken one
            _run({name: history.current})
            failures[name] += f"\nVersion {history.current.version} is still being served."
        write_history(name, history)
    replaced = [old for history in before.values() if history for old in history.releases]
    discard([*releases.values(), *replaced])
    release_unused_code()
    if failures:
        raise ClusterError("\n".join(f"{n} did not start: {why}" for n, why in failures.items()))


def _run(releases: dict[str, Release]) -> dict[str, str]:
    """Why each app that failed did so."""
    targets = [serve.RunTarget(application(r), name, f"/{name}") for name, r in releases.items()]
    serve.run_many(targets, wait_for_applications_running=False)
    deadline, settled = time.monotonic() + _START_SECONDS, ("RUNNING", "DEPLOY_FAILED")
    while True:
        apps = {name: app for name, app in serve.status().applications.items() if name in releases}
        if all(app.status in settled for app in apps.values()) or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    failures = {name: _reason(app) for name, app in apps.items() if app.status != "RUNNING"}
    if not failures:
        client = _get_global_client()
        routes = ray.get(client._controller.get_routing_config_version.remote())
        client.wait_for_proxies_serving(expected_routing_config_version=routes)
    return failures


def _reason(app: Any) -> str:
    """The last line of a traceback names the error."""
    messages = "\n".join([app.message, *(part.message for part in app.deployments.values())])
    return messages.strip().rpartition("\n")[2] or f"it was not ready in {_START_SECONDS} s"
