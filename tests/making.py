"""Small studies, and what is made from them."""

import copy
import json
import re
from pathlib import Path

import yaml

import plica
from plica.data.cache import Cache
from plica.data.manifest import read_study_manifest
from plica.workflows.prepare import prepare
from plica.workflows.study import open_study, trial_variants

STILL = {"kind": "image", "column": "path", "size": 32, "backbone": "cnn_tiny"}
TINY = {
    "sulcus": {
        "inputs": {"frame": STILL},
        "tasks": {"diagnosis": {"column": "diagnosis"}},
        "where": {"diagnosis": ["healthy", "sulcus"]},
    },
    "paralysis": {
        "inputs": {"clip": STILL | {"kind": "video", "frames": 4}},
        "tasks": {"presence": {"column": "presence"}, "side": {"column": "side"}},
    },
    "carcinoma": {
        "inputs": {
            "frame": STILL,
            "report": {"kind": "text", "column": "report", "backbone": "bert_tiny"},
        },
        "tasks": {"diagnosis": {"column": "diagnosis", "positive": "carcinoma"}},
    },
    "dysphagia": {
        "inputs": {
            "voice": {"kind": "audio", "column": "path", "backbone": "mn_tiny", "window": 1}
        },
        "tasks": {"swallow": {"column": "swallow"}},
    },
}


def write_study(folder, manifest, name="sulcus", overrides=None):
    """A one-trial study of a generated cohort, with overrides by dotted key."""
    tiny = copy.deepcopy(TINY[name])
    study = {
        "name": name,
        "data": {"manifest": str(manifest), "subject": "subject", "where": tiny.pop("where", {})},
        "training": {"epochs": 2, "lr": 3e-3, "precision": "fp32"},
        "validation": {"folds": 2},
        **tiny,
    }
    for key, value in (overrides or {}).items():
        *parents, last = key.split(".")
        block = study
        for parent in parents:
            block = block.setdefault(parent, {})
        block[last] = copy.deepcopy(value)
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder) / "study.yaml"
    path.write_text(json.dumps(study))
    return path


def write_example_backbone(folder):
    """The manual's example. Gives the inputs that use it."""
    page = (Path(__file__).parent.parent / "docs/backbones.md").read_text()
    code, study = re.findall(r"```\w+\n(.*?)```", page.partition("## Adding a")[2], re.DOTALL)
    (folder / "small.py").write_text(code)
    return yaml.safe_load(study)["inputs"]


def prepared_study(folder, manifest, name="sulcus", overrides=None):
    """The prepared cohort, and the settings of the study's first trial."""
    loaded = open_study(write_study(folder, manifest, name, overrides))
    return prepare(loaded, read_study_manifest(loaded), Cache()), trial_variants(loaded)[0]


def tiny_bundle(folder, manifest, name="sulcus", overrides=None):
    """The winner of a one-trial sweep, run without Ray."""
    plica.sweep(write_study(folder, manifest, name, overrides), out=folder / "run", ray=False)
    return folder / "run" / "winner"
