"""Requests a second with eight clients, and the median latency with one. Prints JSON."""

import http.client
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain, cycle
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import httpx
import pandas as pd
import typer
from benchmarks.timing import PLICA, ROOT, medians, timed
from benchmarks.workloads import WORKLOADS, write_study

CLIENTS, FILES, START_SECONDS = 8, 64, 120
Form = tuple[bytes, dict[str, str]]


class Reply(NamedTuple):
    status: int
    seconds: float


def main(
    workload: Annotated[str, typer.Argument(help="frames, video or voice")],
    data: Annotated[Path, typer.Option(help="The folder that holds the public sets.")],
    ludwig: Annotated[Path | None, typer.Option(help="Ludwig's virtual environment.")] = None,
    ludwig_model: Annotated[Path | None, typer.Option(help="From sweeps --keep.")] = None,
    seconds: float = 5,
    repeats: int = 3,
) -> None:
    [kind], source = WORKLOADS[workload].kinds, data.resolve() / WORKLOADS[workload].folder
    paths = pd.read_csv(source / "manifest.csv")["path"].sample(FILES, random_state=0)
    forms = [_form(kind, source / path) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        # How a backbone was trained does not change what it costs to run.
        study = write_study(Path(scratch), workload, data.resolve(), ["frozen"], 1)
        quick = ["--set=search.refit=true", "--set=training.views=1"]
        timed([*PLICA, "sweep", study, "--out", f"{scratch}/run", *quick])
        sides = {
            "plica": ([*PLICA, "serve", f"{scratch}/run/winner", "--port"], f"/{workload}/predict"),
            "usual": ([sys.executable, "-m", "benchmarks.usual.serve", kind], "/"),
        }
        if ludwig:
            serve = [ludwig / "bin/ludwig", "serve", "-m", ludwig_model, "-H", "127.0.0.1", "-p"]
            sides["ludwig"] = (serve, "/predict")
        results = {}
        for side, (command, route) in sides.items():
            with _server(command, route, forms[0]) as (port, ready):
                _requests(port, route, forms, 2)
                rounds = [_measure(port, route, forms, seconds) for _ in range(repeats)]
            failed = sum(each["failed"] for each in rounds)
            results[side] = medians(rounds) | {"failed": failed, "start_seconds": round(ready, 1)}
    print(json.dumps(results))


def _form(field: str, path: Path) -> Form:
    """Encoded beforehand, since the clients share the server's cores."""
    request = httpx.Request("POST", "/", files={field: (path.name, path.read_bytes())})
    return request.read(), {"Content-Type": request.headers["Content-Type"]}


@contextmanager
def _server(command: list[Any], route: str, form: Form) -> Iterator[tuple[int, float]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    started, variables = time.monotonic(), {"RAY_ADDRESS": "local", "PYTHONPATH": str(ROOT)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen([*map(str, command), str(port)], env=os.environ | variables, **quiet)
    try:
        while server.poll() is None:
            with suppress(OSError, http.client.HTTPException):
                if _requests(port, route, [form], 0)[0].status == 200:
                    break
            if time.monotonic() - started > START_SECONDS:
                sys.exit(f"no good answer within {START_SECONDS} s from {command}")
            time.sleep(0.2)
        yield port, time.monotonic() - started
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait()


def _measure(port: int, route: str, forms: list[Form], seconds: float) -> dict[str, float]:
    """A failed request counts as answered, and is reported."""
    alone, started = _requests(port, route, forms, seconds / 2), time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        shares = [forms[at::CLIENTS] for at in range(CLIENTS)]
        together = list(chain(*pool.map(lambda own: _requests(port, route, own, seconds), shares)))
    return {
        "requests_a_second": len(together) / (time.monotonic() - started),
        "median_ms": 1000 * statistics.median(reply.seconds for reply in alone),
        "failed": sum(reply.status != 200 for reply in alone + together),
    }


def _requests(port: int, route: str, forms: list[Form], seconds: float) -> list[Reply]:
    connection, replies = http.client.HTTPConnection("127.0.0.1", port, timeout=120), []
    deadline, turns = time.monotonic() + seconds, cycle(forms)
    while not replies or time.monotonic() < deadline:
        started = time.monotonic()
        connection.request("POST", route, *next(turns))
        response = connection.getresponse()
        response.read()
        replies.append(Reply(response.status, time.monotonic() - started))
    return replies


if __name__ == "__main__":
    typer.run(main)
