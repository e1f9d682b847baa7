"""Where a model looked, and which words moved it."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from plica.errors import InputError, suggest
from plica.inference.cases import Case
from plica.inference.explain.drawing import draw
from plica.inference.explain.heat import HeatMap, heat_maps
from plica.inference.explain.probe import Probe
from plica.inference.explain.words import Wording, weigh_words
from plica.inference.predictor import Predictor

MOST_EXAMPLES = 8
"""Of a case's frames or windows, so many are explained, evenly spaced."""


@dataclass(frozen=True)
class Explanation:
    answer: dict[str, Any]
    """What `predict` gives."""
    task: str
    label: str
    """The answer's label for `task`, which the maps and words are evidence for."""
    maps: list[HeatMap]
    reports: list[Wording]
    unexplained: list[str]
    """Inputs whose backbone has no places to point at."""

    def as_json(self) -> dict[str, Any]:
        """The answer with an `explanation`. Pictures are data URLs."""
        maps = [
            {
                **{"input": heat.input, "kind": heat.spec.kind, "example": heat.example},
                **({"sides": heat.sides} if heat.sides else {}),
                **{name: data_url(*picture) for name, picture in draw(heat).items()},
            }
            for heat in self.maps
        ]
        reports = [
            {"input": report.input, "words": [{"text": t, "weight": w} for t, w in report.words]}
            for report in self.reports
        ]
        parts = {"maps": maps, "reports": reports, "unexplained": self.unexplained}
        return self.answer | {"explanation": {"task": self.task, "label": self.label, **parts}}


def explain(
    predictor: Predictor, case: Case, task: str | None = None, *, words: bool = True
) -> Explanation:
    """Explain the label that the model gives for a task, by default its first.

    The model is left as it was, and other threads may use it meanwhile.
    """
    task = chosen_task(predictor, task)
    answer = predictor.answers([case])[0]
    label = answer["tasks"][task]["label"]
    kinds = predictor.reader.kinds
    maps: dict[tuple[str, bytes], HeatMap] = {}
    reports: dict[tuple[str, str], Wording] = {}
    examples = np.linspace(0, len(case.shares) - 1, MOST_EXAMPLES).round().astype(int)
    for example in dict.fromkeys(examples.tolist()):
        probe = Probe(predictor, case, example, task, label)
        # An input that was given once is repeated beside each frame or window of the others.
        for heat in heat_maps(probe):
            maps.setdefault((heat.input, heat.piece.tobytes()), heat)
        for name in (name for name in probe.given if words and not kinds[name].is_file):
            if (key := (name, case.pieces[name][example])) not in reports:
                reports[key] = weigh_words(probe, name)
    unexplained = [
        name
        for name, encoder in probe.encoders.items()
        if kinds[name].is_file and encoder.heat_layer() is None
    ]
    return Explanation(answer, task, label, [*maps.values()], [*reports.values()], unexplained)


def chosen_task(predictor: Predictor, task: str | None) -> str:
    tasks = predictor.record.classes
    if task is not None and task not in tasks:
        raise InputError(f"this model has no task {task!r}. {suggest(task, tasks)}")
    return task or next(iter(tasks))


def data_url(suffix: str, content: bytes) -> str:
    return f"data:image/{suffix};base64,{base64.b64encode(content).decode()}"
