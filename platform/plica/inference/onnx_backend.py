"""Run a network on ONNX Runtime, where its export gives the answers that torch gives."""

import io
import warnings
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import onnxruntime
import torch
from filelock import FileLock
from torch import Tensor, nn

from plica.models.network import Inputs, Network
from plica.runs.bundle import WEIGHTS
from plica.storage import cache_home, digest, locate, write_atomically

if TYPE_CHECKING:
    from plica.inference.predictor import Predictor

LARGEST_BYTES = 2**30
"""Of the weights. An export holds several copies of them in memory."""
_LOGIT_TOLERANCE = 1e-3


class OnnxNetwork:
    """Called like the network. Fixed first steps stay in torch, whose FFT is the faster."""

    def __init__(self, network: Network, model: bytes, threads: int) -> None:
        self.network, self.session = network, open_session(model, threads)
        self.used = [given.name for given in self.session.get_inputs()]

    def __call__(self, inputs: Inputs, present: Tensor) -> list[Tensor]:
        tensors = _flat(_fronts(self.network, inputs), present)
        feed = {name: tensors[name].contiguous().numpy() for name in self.used}
        return [torch.from_numpy(logits) for logits in self.session.run(None, feed)]


def verified_onnx(predictor: "Predictor", threads: int) -> OnnxNetwork | None:
    """None if torch must run it. Each machine tries the export once, and keeps the outcome."""
    if predictor.device.type != "cpu" or predictor.record.files[WEIGHTS] > LARGEST_BYTES:
        return None
    key = digest(predictor.record.version, torch.__version__, onnxruntime.__version__)
    path = cache_home() / "onnx" / f"{key}.onnx"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(locate(path), _traced(predictor))
        model = path.read_bytes()
        fast = OnnxNetwork(predictor.network, model, threads) if model else None
        return fast if fast and _agrees(predictor, fast) else None
    except Exception:  # ONNX Runtime's errors have no common base, and torch can always stand in
        return None


def open_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def made_up_inputs(predictor: "Predictor", examples: int) -> tuple[Inputs, Tensor]:
    case = predictor.reader.made_up(examples)
    return predictor.inputs(case, slice(None)), torch.from_numpy(case.present)


class _Trunks(nn.Module):
    def __init__(self, network: Network, counts: Sequence[int]) -> None:
        super().__init__()
        self.network, self.counts = network, counts
        self.eval()  # the exporter leaves the network in this module's mode

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        rest = iter(tensors)
        encoders: Any = self.network.encoders
        features = [
            encoder.trunk(*islice(rest, count)).float()
            for encoder, count in zip(encoders, self.counts, strict=True)
        ]
        return self.network.readout(features, next(rest))


def _traced(predictor: "Predictor") -> bytes:
    """Empty if it cannot be traced. Tracing is several times quicker than torch.export."""
    inputs, present = made_up_inputs(predictor, 2)
    fronts = _fronts(predictor.network, inputs)
    tensors, model = _flat(fronts, present), io.BytesIO()
    # Tokens vary in number, as well as examples.
    axes = {name: [0] if t.is_floating_point() else [0, 1] for name, t in tensors.items()}
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                _Trunks(predictor.network, [len(own) for own in fronts]),
                tuple(tensors.values()),
                model,  # type: ignore[arg-type]
                input_names=list(tensors),
                dynamic_axes=axes,
                dynamo=False,
            )
    except Exception:
        return b""
    return model.getvalue()


@torch.inference_mode()
def _agrees(predictor: "Predictor", fast: OnnxNetwork) -> bool:
    """On batches and reports of other sizes than were traced, since a trace may fix a size."""
    for examples in (1, 3):
        given = made_up_inputs(predictor, examples)
        for theirs, ours in zip(fast(*given), predictor.network(*given), strict=True):
            if theirs.shape != ours.shape or not theirs.allclose(ours, 1e-4, _LOGIT_TOLERANCE):
                return False
    return True


def _fronts(network: Network, inputs: Inputs) -> list[tuple[Tensor, ...]]:
    encoders: Any = network.encoders
    return [encoder.front(*own) for encoder, own in zip(encoders, inputs, strict=True)]


def _flat(inputs: Inputs, present: Tensor) -> dict[str, Tensor]:
    tensors = [*(tensor for own in inputs for tensor in own), present]
    return {f"input{at}": tensor for at, tensor in enumerate(tensors)}
