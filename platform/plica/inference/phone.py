"""A voice model for phones: one small file, from a waveform to calibrated probabilities."""

import io
import wave
from collections.abc import Iterator

import numpy as np
import onnx
import torch
from onnx import compose, helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from plica.errors import InputError
from plica.inference.cases import Decoded
from plica.inference.export import difference, to_onnx
from plica.inference.onnx_backend import open_session
from plica.inference.predictor import Predictor
from plica.kinds.audio import BLOCK_SECONDS, LEVEL, MAX_WINDOWS, SILENCE_DB, Audio
from plica.kinds.kind import Recording
from plica.models.encoder import Encoder
from plica.study.inputs import AudioInput

TOLERANCE = 0.01
"""Of a probability, with the weights rounded to 16 bits."""


class Windows(nn.Module):
    """`Audio.decode` for at least 0.1 s of mono sound, without branches on its length."""

    def __init__(self, spec: AudioInput) -> None:
        super().__init__()
        self.block, self.window = round(BLOCK_SECONDS * spec.rate), round(spec.window * spec.rate)
        self.trims = spec.trim_silence

    def forward(self, waveform: Tensor) -> Tensor:
        """Samples to windows x samples."""
        voice, places = waveform - waveform.mean(), torch.arange(waveform.shape[0])
        first, stop = self._sound(voice) if self.trims else (places[0], places[-1] + 1)
        length, kept = stop - first, ((places >= first) & (places < stop)).float()
        mean = (voice * kept).sum() / length
        spread = (((voice - mean) * kept).square().sum() / length).sqrt()
        count = ((length + self.window - 1) // self.window).clamp(max=MAX_WINDOWS)
        numbers = (torch.arange(MAX_WINDOWS) < count).nonzero()
        step = (length - self.window).clamp(min=0).double() / (count - 1).clamp(min=1).double()
        offsets = (numbers.double() * step).round().long() + torch.arange(self.window)
        return voice[first + offsets % length] * (LEVEL / spread.clamp(min=1e-6))

    def _sound(self, voice: Tensor) -> tuple[Tensor, Tensor]:
        numbers = torch.arange(voice.shape[0] // self.block)
        blocks = voice[numbers[:, None] * self.block + torch.arange(self.block)]
        levels = (blocks - blocks.mean(dim=1, keepdim=True)).square().mean(dim=1).sqrt()
        padded = functional.pad(levels[None, None], (2, 2), "reflect")[0, 0]
        sustained = padded[numbers[:, None] + torch.arange(5)].topk(3).values[:, 2]
        audible = sustained >= sustained.amax(0) * 10 ** (-SILENCE_DB / 20)
        first = torch.where(audible, numbers, numbers[-1]).amin(0)
        last = torch.where(audible, numbers, 0).amax(0)
        stop = torch.where(last == numbers[-1], voice.shape[0], (last + 1) * self.block)
        return first * self.block, stop


def takes_a_waveform(predictor: Predictor) -> bool:
    """Whether the one input is a voice that the network reads as it is."""
    kinds, encoder = list(predictor.reader.kinds.values()), predictor.network.encoders[0]
    unprepared = getattr(type(encoder), "prepare", None) is Encoder.prepare
    return len(kinds) == 1 and isinstance(kinds[0], Audio) and unprepared


def phone_model(predictor: Predictor, model: onnx.ModelProto) -> tuple[onnx.ModelProto, float]:
    """From `export_model`'s model. Also gives the largest difference from torch."""
    [(name, kind)] = predictor.reader.kinds.items()
    example, axes = torch.zeros(3 * kind.spec.rate + 1), {0: torch.export.Dim.DYNAMIC}
    front = to_onnx(Windows(kind.spec), example, axes, ["waveform"], ["windows"])
    front = compose.add_prefix(front, "front.", rename_inputs=False)
    whole = compose.merge_models(front, model, [("front.windows", name)])
    sizes = {weight.numel() for weight in predictor.network.parameters() if weight.dim() > 1}
    # The encoder is not in the file, so both sides are compared without the mp3 round trip.
    plain = Audio(kind.spec.model_copy(update={"mp3_kbps": None}))
    checks = []
    for samples, file in _made_up_voices(kind.spec):
        windows = Decoded(plain.decode(Recording(file), training=False))
        checks.append((samples, predictor.answers([predictor.reader.read({name: windows})])[0]))
    for candidate in (_halved(whole, sizes), whole):
        session = open_session(candidate.SerializeToString(), torch.get_num_threads())
        worst = max(difference(session.run(None, {"waveform": x}), answer) for x, answer in checks)
        if worst <= TOLERANCE:
            return candidate, worst
    raise InputError(f"the phone model's probabilities are off by {worst:.2g}")


def _halved(model: onnx.ModelProto, sizes: set[int]) -> onnx.ModelProto:
    """Learned weights, told by their sizes, are stored in 16 bits. Arithmetic stays in 32."""
    halved = onnx.ModelProto()
    halved.CopyFrom(model)
    for stored in halved.graph.initializer:
        values, name = numpy_helper.to_array(stored), stored.name
        if values.dtype == np.float32 and values.ndim > 1 and values.size in sizes:
            stored.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT)
            halved.graph.node.insert(0, cast)
    return halved


def _made_up_voices(spec: AudioInput) -> Iterator[tuple[np.ndarray, io.BytesIO]]:
    """Hummed notes shorter and longer than a window, with and without silence around them."""
    rng = np.random.default_rng(0)
    for windows, pitch, silence in ((0.6, 110, 0), (1.5, 210, 0.4), (3.2, 160, 0.1)):
        time = np.arange(round(max(0.2, windows * spec.window) * spec.rate)) / spec.rate
        note = sum(np.sin(2 * np.pi * pitch * k * time) / k**1.5 for k in range(1, 16))
        sound = np.pad(0.2 * note, round(silence * spec.rate))
        samples = np.round((sound + rng.normal(0, 0.002, len(sound))) * 2**15).astype("<i2")
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, spec.rate, 0, "NONE", ""))
            writer.writeframes(samples.tobytes())
        yield samples.astype(np.float32) / 2**15, file
