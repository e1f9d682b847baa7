"""Bundles, requests and waiting, for the tests of served apps."""

import csv
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml
from ray import serve
from ray.serve.context import _get_global_client

from plica.runs.bundle import Bundle

PLICA = [sys.executable, "-m", "plica"]
SERVE_APPS = Path(__file__).parents[2] / "serve_apps"
TOKEN = "a-token-for-these-tests"
HTTP = httpx.Client(trust_env=False, timeout=120, limits=httpx.Limits(max_keepalive_connections=0))


def rows(manifest):
    with manifest.open(encoding="utf-8") as file:
        return [row | {"path": manifest.parent / row["path"]} for row in csv.DictReader(file)]


def post(url, picture, **extra):
    return HTTP.post(f"{url}/predict", files={"frame": picture}, **extra)


def numbers(answer):
    return [p for task in answer["tasks"].values() for p in task["probabilities"].values()]


def replicas(app):
    details = _get_global_client().get_serve_details()["applications"][app]
    return [r for r in details["deployments"]["Model"]["replicas"] if r["state"] == "RUNNING"]


def all_running(names):
    apps = serve.status().applications
    assert not [app for app in apps.values() if app.status == "DEPLOY_FAILED"]
    return all(name in apps and apps[name].status == "RUNNING" for name in names)


def serve_file(name, bundles, port, **args):
    """A shipped Serve file, with these bundles and on loopback."""
    config = yaml.safe_load((SERVE_APPS / f"{name}.yaml").read_text())
    config["http_options"] |= {"host": "127.0.0.1", "port": port}
    for app in config["applications"]:
        app["args"] |= {"bundle": str(bundles(app["name"])), **args}
    return config


def broken_copy(bundle, folder):
    """Whole to look at, so that only loading it shows the damage."""
    weights = Path(Bundle(bundle).copy_to(folder).path.path) / "weights.safetensors"
    weights.write_bytes(bytes(weights.stat().st_size))
    return folder


@contextmanager
def traffic(url, picture, clients=1, pause=0.1):
    """Gives a growing list of each answer's model version, or of what went wrong."""
    seen, done = [], threading.Event()

    def ask():
        while not done.wait(pause):
            try:
                seen.append(post(url, picture).raise_for_status().json()["model"]["version"])
            except httpx.HTTPError as error:
                seen.append(error)

    threads = [threading.Thread(target=ask) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        done.set()
        for thread in threads:
            thread.join()
