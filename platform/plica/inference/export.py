"""Write a bundle's model as ONNX, for programs that have neither torch nor plica."""

import contextlib
import io
import logging
import warnings
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from plica.errors import InputError
from plica.inference.onnx_backend import LARGEST_BYTES, made_up_inputs, open_session
from plica.inference.predictor import Predictor
from plica.models.network import Network
from plica.runs.bundle import WEIGHTS
from plica.stats.decoder import Decoder
from plica.stats.metrics import SMALLEST_PROBABILITY

TOLERANCE = 1e-3
"""Of a probability, between an exported model and torch."""


class Calibrate(nn.Module):
    """Each task's examples x classes to the calibrated probabilities of the case they make up."""

    def __init__(self, decoder: Decoder, tasks: Sequence[str]) -> None:
        super().__init__()
        self.calibrations = [decoder.calibrations[task] for task in tasks]

    def forward(self, logits: Sequence[Tensor]) -> list[Tensor]:
        outputs = []
        for own, calibration in zip(logits, self.calibrations, strict=True):
            mean = own.softmax(dim=1).mean(dim=0).clamp(min=SMALLEST_PROBABILITY)
            scaled = mean.log() / calibration.temperature + mean.new_tensor(calibration.bias)
            outputs.append(scaled.softmax(dim=0))
        return outputs


class _OneCase(nn.Module):
    def __init__(self, network: Network, decoder: Decoder, counts: Sequence[int]) -> None:
        super().__init__()
        self.network, self.counts = network, counts
        self.calibrate = Calibrate(decoder, network.readout.tasks)

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        rest = iter(tensors)
        inputs = [list(islice(rest, count)) for count in self.counts]
        everything = torch.ones(tensors[0].shape[0], len(inputs))
        return self.calibrate(self.network(inputs, next(rest, everything)))


def export_model(predictor: Predictor) -> tuple[onnx.ModelProto, float]:
    """The model, and the largest difference between its probabilities and torch's."""
    if predictor.record.files[WEIGHTS] > LARGEST_BYTES:
        raise InputError(f"{predictor.bundle.path} has over 1 GB of weights, too much to export")
    counts = [len(own) for own in made_up_inputs(predictor, 2)[0]]
    module = _OneCase(predictor.network, predictor.record.decoder, counts)
    tensors, examples = _named_inputs(predictor, 2), torch.export.Dim.DYNAMIC
    axes = [
        {0: examples} if tensor.is_floating_point() else {0: examples, 1: torch.export.Dim.AUTO}
        for tensor in tensors.values()
    ]
    outputs = [f"{task}.probabilities" for task in predictor.record.classes]
    model = to_onnx(module, [*tensors.values()], axes, list(tensors), outputs)
    session = open_session(model.SerializeToString(), torch.get_num_threads())
    worst = 0.0
    for count in (1, 3):
        feed = {name: t.contiguous().numpy() for name, t in _named_inputs(predictor, count).items()}
        [answer] = predictor.answers([predictor.reader.made_up(count)])
        worst = max(worst, difference(session.run(None, feed), answer))
    if worst > TOLERANCE:
        raise InputError(f"the exported model's probabilities are off by {worst:.2g}")
    return model, worst


def to_onnx(
    module: nn.Module, example: Any, axes: Any, inputs: list[str], outputs: list[str]
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                module.eval(),
                (example,),
                input_names=inputs,
                output_names=outputs,
                dynamic_shapes=(axes,),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot export this backbone to ONNX: {reason}") from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def difference(outputs: Sequence[np.ndarray], answer: dict[str, Any]) -> float:
    expected = [p for task in answer["tasks"].values() for p in task["probabilities"].values()]
    return float(np.nan_to_num(np.abs(np.concatenate(outputs) - expected), nan=1).max())


def _named_inputs(predictor: Predictor, examples: int) -> dict[str, Tensor]:
    inputs, present = made_up_inputs(predictor, examples)
    named = {
        name if len(own) == 1 else f"{name}.{at}": tensor.contiguous()
        for name, own in zip(predictor.reader.encoded, inputs, strict=True)
        for at, tensor in enumerate(own)
    }
    may_lack = any(kind.spec.modality_dropout for kind in predictor.reader.kinds.values())
    return named | ({"inputs.present": present} if may_lack and len(inputs) > 1 else {})
