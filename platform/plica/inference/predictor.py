"""A loaded bundle."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch

from plica.errors import InputError
from plica.hardware import best_device, place, to_device
from plica.inference.cases import Case, CaseReader, Request, Value
from plica.inference.timeline import Footage, find_footage, timeline
from plica.models.cpu_kernels import cpu_kernels
from plica.models.encoder import Encoder
from plica.models.network import Inputs
from plica.runs.bundle import Bundle
from plica.runs.bundled_network import load_network
from plica.storage import Location
from plica.training.streams import encoder_inputs

_BATCH_VALUES = 2**23
_LARGEST_BATCH = 64


class Predictor:
    def __init__(self, bundle: Location, device: torch.device | None = None) -> None:
        self.bundle = Bundle(bundle)
        self.record = self.bundle.read()
        self.reader = CaseReader(self.record.settings)
        self.device = device or best_device()
        self.network = load_network(self.record, self.bundle.on_this_machine())
        place(self.network, self.device)
        self.backend = "torch"
        self._forward: Callable[[Inputs, torch.Tensor], list[torch.Tensor]] = self.network

    @property
    def identity(self) -> dict[str, Any]:
        return self.record.model_dump(include={"name", "version", "synthetic"})

    def accelerate(self) -> None:
        """Predict with ONNX Runtime if it agrees with torch. The first time takes seconds."""
        from plica.inference.onnx_backend import verified_onnx

        if fast := verified_onnx(self, torch.get_num_threads()):
            self.backend, self._forward = "onnxruntime", fast

    def warm_up(self) -> None:
        """Answer a made-up case, to show that the model works."""
        probabilities = self.probabilities([self.reader.made_up(1)])
        if not all(np.isfinite(values).all() for values in probabilities.values()):
            raise InputError("the model's probabilities are not numbers. Copy the bundle again.")
        self.describe(probabilities)

    def predict(self, value: Value | Sequence[Value] = None, /, **inputs: Any) -> dict[str, Any]:
        """Answer one case: `predict("frame.png")`, or `predict(frame=..., report=...)`.

        A frame model given a video also answers with a `timeline` of its frames.
        """
        case = self.read(self.request(value, inputs))
        return timeline(self, case) if isinstance(case, Footage) else self.answers([case])[0]

    def read(self, request: Request) -> Case | Footage:
        return find_footage(self.reader, request) or self.reader.read(request)

    def request(self, value: Value | Sequence[Value], inputs: Request) -> Request:
        """Give an unnamed value to the model's one file input."""
        if value is None:
            return inputs
        files = [name for name, kind in self.reader.kinds.items() if kind.is_file]
        names = files or list(self.reader.kinds)
        if len(names) > 1:
            raise InputError(f"this model has several inputs, so name each: {', '.join(names)}")
        return {names[0]: value, **inputs}

    def file_request(self, file: str) -> Request:
        """A model of reports alone would otherwise read the file's name as a report."""
        if not any(kind.is_file for kind in self.reader.kinds.values()):
            name = next(iter(self.reader.kinds))
            raise InputError(f"this model reads text and no file. Give --input '{name}=TEXT'.")
        return self.request(file, {})

    def answers(self, cases: Sequence[Case]) -> list[dict[str, Any]]:
        return self.describe(self.probabilities(cases))

    def describe(self, probabilities: dict[str, np.ndarray]) -> list[dict[str, Any]]:
        """Uncalibrated probabilities as the answers that users see."""
        calibrated, labels = self.record.decoder.decode(probabilities)
        return [
            {
                "tasks": {
                    task: {
                        "label": classes[labels[task][at]],
                        "probabilities": dict(
                            zip(classes, calibrated[task][at].tolist(), strict=True)
                        ),
                    }
                    for task, classes in self.record.classes.items()
                },
                "model": self.identity,
            }
            for at in range(len(next(iter(labels.values()))))
        ]

    def probabilities(self, cases: Sequence[Case]) -> dict[str, np.ndarray]:
        """For each task, cases x classes, uncalibrated."""
        joined = Case(
            {name: np.concatenate([c.pieces[name] for c in cases]) for name in self.reader.kinds},
            np.concatenate([case.present for case in cases]),
            np.concatenate([case.shares for case in cases]),
        )
        firsts = np.cumsum([0, *(len(case.shares) for case in cases[:-1])])
        return {
            task: np.add.reduceat(values * joined.shares[:, None], firsts)
            for task, values in self.example_probabilities(joined).items()
        }

    @torch.inference_mode()
    def example_probabilities(self, case: Case) -> dict[str, np.ndarray]:
        """For each task, examples x classes, uncalibrated."""
        values = sum(pieces[:1].size for pieces in case.pieces.values())
        step = int(np.clip(_BATCH_VALUES // values, 1, _LARGEST_BATCH))
        outputs = []
        for start in range(0, len(case.shares), step):
            chosen = slice(start, start + step)
            present = to_device(case.present[chosen], self.device)
            inputs = self.inputs(case, chosen)
            with cpu_kernels(self.device):
                logits = self._forward(inputs, present)
            outputs.append([z.softmax(dim=1).cpu().numpy() for z in logits])
        by_task = zip(self.record.classes, zip(*outputs, strict=True), strict=True)
        return {task: np.concatenate(parts) for task, parts in by_task}

    def inputs(self, case: Case, chosen: slice) -> Inputs:
        """Some of a case's examples, as the network takes them."""
        return [
            encoder_inputs(
                cast(Encoder, encoder),
                [self.reader.kinds[name] for name in names],
                [case.pieces[name][chosen] for name in names],
                self.device,
            )
            for encoder, names in zip(
                self.network.encoders, self.reader.encoded.values(), strict=True
            )
        ]


def load(bundle: Location) -> Predictor:
    """Load a bundle from a folder or a bucket."""
    return Predictor(bundle)
