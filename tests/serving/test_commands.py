"""Serving as users start it: in processes of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

import plica
from plica.cli import main
from plica.serving.access import is_loopback
from processes import free_port, wait_for
from serving.served import HTTP, PLICA, TOKEN, numbers, post, serve_file

SCRIPTS = Path(sys.executable).parent


@contextmanager
def running(command, **variables):
    """The process, and a function that lists all that it has started and that still live."""
    environment = os.environ | variables
    process = subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    seen = set()

    def family():
        with suppress(psutil.NoSuchProcess):
            seen.update(psutil.Process(process.pid).children(recursive=True))
        return [child for child in seen if alive(child)]

    try:
        yield process, family
    finally:
        family()
        process.terminate()
        process.wait(120)
        for child in family():
            child.kill()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.parametrize(
    "stop", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.long)]
)
def test_serve_stays_on_loopback_and_leaves_no_process(bundles, pictures, stop):
    port, bundle = free_port(), bundles("sulcus")
    with running([*PLICA, "serve", str(bundle), f"--port={port}"]) as (server, family):
        url = server.stdout.readline().strip()
        assert url == f"http://127.0.0.1:{port}/sulcus"
        expected = plica.load(bundle).predict(pictures[0])
        assert numbers(post(url, pictures[0]).json()) == pytest.approx(numbers(expected), abs=1e-5)
        ports = [c.laddr for p in family() for c in p.net_connections() if c.status == "LISTEN"]
        assert ("127.0.0.1", port) in ports
        assert [p for p in ports if not is_loopback(p.ip.removeprefix("::ffff:"))] == []

        (os.killpg if stop == signal.SIGINT else os.kill)(server.pid, stop)  # as Ctrl-C does
        assert server.wait(120) == 0
        wait_for(lambda: not family(), 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "BUNDLE", "BUNDLE"], "would both be served as 'sulcus'"),
        (["serve", "nowhere"], "is not a bundle"),
        (["serve", "BUNDLE", "--port", "BUSY"], "Change --port"),
        (["serve", "BUNDLE", "--set", "max_replica=2"], "Did you mean 'max_replicas'"),
        (["serve", "BUNDLE", "--set", "min_replicas=9"], "above max_replicas"),
        (["serve", "BUNDLE", "--set", "token_file=nowhere"], "token_file: No such file"),
        (["deploy", "BUNDLE", "--name", "a/b"], "is no name"),
        (["deploy", "BUNDLE"], "no Ray cluster is running"),
    ],
)
def test_mistakes_are_named_before_ray_starts(bundles, arguments, message, capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(SystemExit, match="2"):
        known = {"BUNDLE": str(bundles("sulcus")), "BUSY": str(busy.getsockname()[1])}
        main([known.get(argument, argument) for argument in arguments])
    assert message in capsys.readouterr().err


@pytest.mark.ray
@pytest.mark.long
@pytest.mark.parametrize("command", ["run", "deploy"])
def test_rays_own_commands_take_a_serve_file(bundles, pictures, command, tmp_path_factory):
    home, port, head, dashboard = tmp_path_factory.mktemp("home"), *(free_port() for _ in range(3))
    # With this file, Ray's dashboard does not ask the network which cloud it is on.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    (config := home / "sulcus.yaml").write_text(json.dumps(serve_file("sulcus", bundles, port)))
    variables = {
        "HOME": str(home),
        "PLICA_TOKEN": TOKEN,
        "RAY_AUTH_TOKEN": uuid.uuid4().hex,
        "RAY_ADDRESS": f"127.0.0.1:{head}",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{dashboard}/nowhere",
        "PYTHONUNBUFFERED": "1",
    }
    start = ["start", "--head", "--block", f"--port={head}", f"--dashboard-port={dashboard}"]
    address = f"http://127.0.0.1:{dashboard}" if command == "deploy" else f"127.0.0.1:{head}"
    url = f"http://127.0.0.1:{port}/sulcus"

    def ready():
        with suppress(httpx.TransportError):
            return HTTP.get(f"{url}/health").status_code == 200

    with running([SCRIPTS / "ray", *start], **variables) as (cluster, _):
        assert any("--block" in line for line in cluster.stdout)
        with running([SCRIPTS / "serve", command, config, "--address", address], **variables):
            wait_for(ready, 300)
            assert post(url, pictures[0]).status_code == 401
            bearer = {"Authorization": f"Bearer {TOKEN}"}
            assert post(url, pictures[0], headers=bearer).status_code == 200
