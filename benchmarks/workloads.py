"""The work that both sides of a benchmark are given."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SIZE, FRAMES, RATE, WINDOW, TOKENS = 128, 8, 16000, 2, 128
PICTURES, SPEECH = "timm/resnet18.a1_in1k", "openai/whisper-tiny"
TEXT = "sentence-transformers/all-MiniLM-L6-v2"
INPUTS: dict[str, dict[str, Any]] = {
    "image": {"column": "path", "backbone": PICTURES, "size": SIZE},
    "video": {"column": "path", "backbone": PICTURES, "size": SIZE, "frames": FRAMES},
    "audio": {"column": "path", "backbone": SPEECH, "rate": RATE, "window": WINDOW},
    "text": {"column": "text", "backbone": TEXT, "max_tokens": TOKENS},
}


@dataclass(frozen=True)
class Workload:
    folder: str
    kinds: tuple[str, ...]
    positive: str


WORKLOADS = {
    "frames": Workload("ce-nbi-subset", ("image",), "malignant"),
    "video": Workload("bagls-video", ("video",), "disordered"),
    "voice": Workload("voiced", ("audio",), "pathological"),
    "image-text": Workload("cxr-notes", ("image", "text"), "covid"),
}


def write_study(folder: Path, name: str, data: Path, adapts: list[str], rates: int) -> Path:
    """A trial for each way of adapting and each rate. The rates lie evenly around 3e-4."""
    workload = WORKLOADS[name]
    options = [
        {kind: {"kind": kind, "adapt": adapt, **INPUTS[kind]} for kind in workload.kinds}
        for adapt in adapts
    ]
    lr = np.geomspace(3e-5, 3e-3, rates + 2)[1:-1].tolist()
    study = {
        "name": name,
        "data": {"manifest": str(data / workload.folder / "manifest.csv"), "subject": "subject"},
        "inputs": {"choice": options},
        "tasks": {"label": {"column": "label", "positive": workload.positive}},
        "training": {"epochs": 3, "frozen_epochs": 10, "lr": {"choice": lr}},
        "search": {"trials": len(adapts) * rates, "prune": False, "refit": False},
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return folder / "study.yaml"
