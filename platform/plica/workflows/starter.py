"""A first study for a table, with what was guessed said in comments."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from plica.data.labels import find_classes, one_spelling
from plica.data.table import read_table
from plica.errors import StudyError
from plica.storage import Location, locate
from plica.study.schema import Task
from plica.study.settings import TrainingSettings
from plica.workflows.guesses import Guesses, guess_columns

_RESNET = {"backbone": "timm/resnet18.a1_in1k", "options": {"stages": 4}}
_PICTURES: list[dict[str, Any]] = [_RESNET, {"backbone": "facebook/dinov2-small"}]
_WHISPER = {"backbone": "openai/whisper-tiny", "options": {"layer": {"choice": [1, 2, 4]}}}
STARTERS: dict[str, list[dict[str, Any]]] = {
    "image": _PICTURES,
    "video": _PICTURES,
    "audio": [_WHISPER, {"backbone": "acoustic", "adapt": "frozen"}],
    "text": [{}],
}
"""For each kind of input, the settings to choose between."""
ON_A_GPU = {"adapt": {"choice": ["frozen", "lora", "full"]}}
MODEL = {"dropout": {"uniform": [0.1, 0.9]}}
"""Before a linear head, dropout acts as a ridge penalty. The best one depends on the data."""
TRAINING = {"lr": {"loguniform": [1e-5, 1e-3]}}
_HEAD_STEPS = 300
"""What a head learns depends on rate x steps, so one range of rates then suits small tables too."""

_PICTURES_PER_CORE = 1000
"""Beyond this many, a CPU encodes each picture once, and half as many frames of a clip."""
_FRAMES = 8
_INPUT_NAMES = {"image": "frame", "video": "clip", "audio": "voice", "text": "report"}


@dataclass(frozen=True)
class Machine:
    cores: int
    gpus: int

    @property
    def trials(self) -> int:
        """Without a GPU every backbone is frozen, and a further trial takes seconds."""
        return min(64, 24 * self.gpus) if self.gpus else min(48, 16 + 4 * self.cores)


def starter_study(
    manifest: Location,
    *,
    subject: str | None = None,
    label: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    machine: Machine | None = None,
) -> str:
    path = locate(manifest)
    table = read_table(path, [*filter(None, [subject, label])], encoding=encoding, sheet=sheet)
    guesses = guess_columns(table, path, subject, label)
    machine = machine or Machine(os.cpu_count() or 1, torch.cuda.device_count())
    kinds = list(_chosen_inputs(guesses).values())
    pictures = len(table) * (kinds.count("image") + _FRAMES * kinds.count("video"))
    thrifty = not machine.gpus and pictures > _PICTURES_PER_CORE * machine.cores
    reading = {"encoding": encoding} if encoding != "utf-8" else {}
    reading |= {"sheet": sheet} if sheet else {}
    title = path.parent.name if path.stem.lower() == "manifest" else path.stem
    hardware = f"{machine.gpus} GPU(s)" if machine.gpus else f"{machine.cores} core(s), no GPU"
    lines = [
        f"# A starter study for {len(table):,} rows. Each column below is a guess: read them,",
        "# then run `plica check` on this file.",
        f"name: {_yaml(_name(title, 'study'))}",
        "data:",
        *_block({"manifest": str(path), **reading}, "  "),
        *_data(table, guesses),
        "inputs:",
        *_inputs(table, guesses, machine, thrifty),
        "tasks:",
        *_task(table, guesses),
        "model:",
        *_block(MODEL, "  "),
        *_ablation(table, guesses),
        "training:",
        *_block(TRAINING | {"frozen_epochs": _frozen_epochs(len(table))}, "  "),
        *["  views: 1  # no augmented copies, to save time on this many pictures"] * thrifty,
        "search:",
        f"  trials: {machine.trials}  # sized to this machine: {hardware}",
    ]
    return "\n".join(lines) + "\n"


def _frozen_epochs(rows: int) -> int:
    usual = TrainingSettings()
    return max(usual.epochs, math.ceil(_HEAD_STEPS / math.ceil(rows / usual.batch_size)))


def _data(table: pd.DataFrame, guesses: Guesses) -> Iterator[str]:
    count = one_spelling(table[guesses.subject]).nunique()
    doubt = ", one row each: make sure that nobody appears twice" * (count == len(table))
    yield f"  subject: {_yaml(guesses.subject)}  # {count:,} subjects{doubt}"
    if guesses.subgroups:
        yield f"  subgroups: {_yaml(guesses.subgroups)}  # each is also scored by itself"
    for column in guesses.examinations[:1]:
        yield f"  # case: {_yaml(column)}  # would score the mean of the rows that share it"


def _chosen_inputs(guesses: Guesses) -> dict[str, str]:
    """Stills beside a video are usually taken from it."""
    has_video = "video" in guesses.inputs.values()
    return {c: kind for c, kind in guesses.inputs.items() if not (has_video and kind == "image")}


def _input_names(guesses: Guesses) -> list[str]:
    kinds = list(_chosen_inputs(guesses).values())
    return [
        f"{_INPUT_NAMES[kind]}{kinds[: at + 1].count(kind) if kinds.count(kind) > 1 else ''}"
        for at, kind in enumerate(kinds)
    ]


def _ablation(table: pd.DataFrame, guesses: Guesses) -> Iterator[str]:
    names = _input_names(guesses)
    if len(names) > 1 and (table[list(_chosen_inputs(guesses))] != "").all(axis=None):
        options = {"choice": [names, *([name] for name in names)]}
        yield f"  inputs: {_yaml(options)}  # together, and each alone"


def _inputs(
    table: pd.DataFrame, guesses: Guesses, machine: Machine, thrifty: bool
) -> Iterator[str]:
    chosen = _chosen_inputs(guesses)
    for name, (column, kind) in zip(_input_names(guesses), chosen.items(), strict=True):
        common: dict[str, Any] = {"kind": kind, "column": column}
        if kind == "video":
            common["frames"] = _FRAMES // 2 if thrifty else _FRAMES
        if kind == "text":
            yield "  # Keep this input only if it is written before the label is known."
        if empty := int((table[column] == "").sum()):
            yield f"  # {empty:,} row(s) have no {_yaml(column)}."
        if empty and len(chosen) > 1:
            common["modality_dropout"] = 0.1
        adapting = ON_A_GPU if machine.gpus else {}
        options = [common | adapting | starter for starter in STARTERS[kind]]
        yield f"  {name}:"
        if len(options) == 1:
            yield from _block(options[0], "    ")
            continue
        yield "    choice:"
        for option in options:
            first, *rest = _block(option, "        ")
            yield from (f"      - {first.lstrip()}", *rest)
    if unused := [column for column in guesses.inputs if column not in chosen]:
        yield f"  # Stills that could be inputs too: {_yaml(unused)}"


def _task(table: pd.DataFrame, guesses: Guesses) -> Iterator[str]:
    column, *others = guesses.labels
    labels = one_spelling(table[column])
    counts = labels[labels != ""].value_counts()
    listed = ", ".join(f"{_yaml(label)} {count:,}" for label, count in counts.head(10).items())
    yield f"  {_yaml(_name(column, 'label'))}:"
    yield f"    column: {_yaml(column)}  # rows: {listed}{', ...' * (len(counts) > 10)}"
    with suppress(StudyError):  # `plica check` says what is wrong with the labels
        if len(classes := find_classes(table[column], column, Task(column=column))) == 2:
            yield f"    positive: {_yaml(classes[1])}  # the class to detect"
    if others:
        yield f"  # Other columns that could be labels: {_yaml(others)}"


def _name(text: str, otherwise: str) -> str:
    return (
        re.sub(r"^[^a-z]+", "", "-".join(re.findall(r"[a-z0-9_]+", text.lower())))[:64] or otherwise
    )


def _block(values: dict[str, Any], indent: str) -> list[str]:
    return [f"{indent}{key}: {_yaml(value)}" for key, value in values.items()]


def _yaml(value: Any) -> str:
    """On one line, so that no text can end a comment or start a key."""
    if isinstance(value, dict):
        return "{" + ", ".join(_block(value, "")) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if not isinstance(value, str):
        return str(value)
    is_word = re.fullmatch(r"[A-Za-z/][A-Za-z0-9_./-]*", value)
    if is_word and value.lower() not in {"true", "false", "null"}:
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
