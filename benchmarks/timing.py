"""Time whole commands, on a machine that is otherwise idle."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parent.parent
PLICA = [sys.executable, "-m", "plica"]
CORES = os.cpu_count() or 1


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float
    """Of the whole machine: Ray's processes are no children of the command."""
    peak_mib: float
    """The rise in the machine's used memory."""
    output: str


def timed(command: list[Any], cache: Path | None = None, check: bool = True) -> Timed:
    def busy() -> float:
        times = psutil.cpu_times()
        return times.user + times.nice + times.system

    variables = os.environ | {"RAY_ADDRESS": "local", "PYTHONPATH": str(ROOT)}
    variables |= {"PLICA_CACHE": str(cache)} if cache else {}
    memory = [psutil.virtual_memory().used]
    started, before = time.monotonic(), busy()
    process = subprocess.Popen([*map(str, command)], env=variables, stdout=subprocess.PIPE)
    while True:
        try:
            output = process.communicate(timeout=0.25)[0].decode()
            break
        except subprocess.TimeoutExpired:
            memory.append(psutil.virtual_memory().used)
    if check and process.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{output}")
    rise = (max(memory) - memory[0]) / 2**20
    return Timed(time.monotonic() - started, busy() - before, rise, output)


def medians(measures: Iterable[dict[str, float]]) -> dict[str, float]:
    rows = list(measures)
    return {key: round(statistics.median(row[key] for row in rows), 3) for key in rows[0]}
