"""What plica itself costs: starting a command, and each fold of a warm sweep. Prints JSON."""

import json
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.timing import PLICA, medians, timed

from plica.runs.folder import RunFolder
from plica.synthetic import generate
from plica.workflows.demo import STUDIES

STUDY = STUDIES / "sulcus.yaml"


def commands() -> dict[str, float]:
    mistake = [*PLICA, "check", STUDY, "--set", "training.epoch=1"]
    return {
        "help_seconds": timed([*PLICA, "--help"]).seconds,
        "mistake_seconds": timed(mistake, check=False).seconds,
    }


def seconds_between_folds(folder: Path, manifest: Path, adapt: str) -> float:
    """The time from the first fold's end to the last one's, less what was spent in folds."""
    settings = [f"inputs.frame.adapt={adapt}", "training.epochs=1", "validation.folds=5"]
    settings += ["search={trials: 8, refit: false}", "resources.concurrent_trials=1"]
    run = RunFolder(folder / adapt)
    options = ["--data", manifest, "--out", run.path, *(f"--set={each}" for each in settings)]
    timed([*PLICA, "sweep", STUDY, *options], folder / "cache")
    files = sorted((run.path / "folds").glob("*.safetensors"), key=lambda f: f.stat().st_mtime)
    gaps = np.diff([file.stat().st_mtime for file in files])
    return float(np.mean(gaps - [run.read_fold(file.stem).seconds for file in files[1:]]))


if __name__ == "__main__":
    results = medians(commands() for _ in range(3))
    with tempfile.TemporaryDirectory() as scratch:
        manifest = generate("sulcus", Path(scratch, "data"))
        for adapt in ("frozen", "full"):
            overhead = seconds_between_folds(Path(scratch), manifest, adapt)
            results[f"seconds_between_{adapt}_folds"] = round(overhead, 3)
    print(json.dumps(results))
