"""How time and a worker's own memory grow with the number of frames.

python -m benchmarks.scale [FRAMES...]
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

FRAMES_PER_SUBJECT = 200
STUDY = {
    "name": "scale",
    "data": {"manifest": "manifest.csv", "subject": "subject"},
    "inputs": {"frame": {"kind": "image", "column": "path", "backbone": "cnn_tiny", "size": 48}},
    "tasks": {"label": {"column": "label"}},
    "training": {"epochs": 1, "batch_size": 64},
    "validation": {"folds": 2},
    "search": {"refit": False},
}


def write_cohort(folder: Path, frames: int) -> None:
    """Coloured blotches: only their number matters here."""
    random, lines = np.random.default_rng(0), ["path,subject,label,synthetic"]
    for at in range(frames):
        subject, content = at // FRAMES_PER_SUBJECT, io.BytesIO()
        blotches = Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
        blotches.resize((96, 96), Image.Resampling.BILINEAR).save(content, "JPEG")
        (folder / str(subject)).mkdir(exist_ok=True)
        (folder / f"{subject}/{at}.jpg").write_bytes(content.getvalue())
        lines.append(f"{subject}/{at}.jpg,s{subject},{subject % 2},yes")
    (folder / "manifest.csv").write_text("\n".join(lines))
    (folder / "study.yaml").write_text(json.dumps(STUDY))


def is_worker(process: psutil.Process) -> bool:
    return any(name in "".join(process.cmdline()[:1]) for name in ("Trainable", "_Runner"))


def own_memory(process: psutil.Process) -> int:
    """Resident bytes, less the mapped files that the system can drop."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def measure(folder: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "plica", "sweep", "study.yaml", "--out", "run"]
    env = os.environ | {"PLICA_CACHE": str(folder / "cache"), "RAY_ADDRESS": "local"}
    started, worker, driver = time.monotonic(), 0, 0
    sweep = psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
    while sweep.poll() is None:
        try:
            trials = [p for p in sweep.children(recursive=True) if is_worker(p)]
            worker, driver = max([worker, *map(own_memory, trials)]), max(driver, own_memory(sweep))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.5)
    if sweep.returncode:
        sys.exit("the sweep failed")
    return {
        "seconds": round(time.monotonic() - started),
        "worker_mib": worker // 2**20,
        "driver_mib": driver // 2**20,
        "cache_mib": sum(f.stat().st_size for f in folder.glob("cache/*/*.npy")) // 2**20,
    }


if __name__ == "__main__":
    for frames in map(int, sys.argv[1:] or ["10000", "100000"]):
        with tempfile.TemporaryDirectory() as folder:
            write_cohort(Path(folder), frames)
            print(json.dumps({"frames": frames} | measure(Path(folder))), flush=True)
