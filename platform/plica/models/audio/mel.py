"""Log-mel front ends, batched in torch. Each maps B x samples to B x mels x frames, in fp32."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

Mels = Annotated[int, Field(ge=16, le=256)]
MelSettings = Literal["paper", "checkpoint"]
# Seconds in the window and in the FFT. At 32 kHz: 640 and 640 samples, or 800 and 1024.
_SECONDS = {"paper": (0.020, 0.020), "checkpoint": (0.025, 0.032)}
_PRE_EMPHASIS = 0.97


class LogMel(nn.Module):
    window: Tensor
    bank: Tensor

    def __init__(self, window: Tensor, fft: int, hop: int, bank: np.ndarray) -> None:
        """`bank` is frequency bins x mels."""
        super().__init__()
        self.fft, self.hop = fft, hop
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("bank", torch.tensor(bank, dtype=torch.float32), persistent=False)

    def forward(self, waves: Tensor) -> Tensor:
        # Quiet bands lie far below the precision of 16-bit numbers.
        with torch.autocast(waves.device.type, enabled=False):
            return self.log_mel(waves.float())

    def log_mel(self, waves: Tensor) -> Tensor:
        raise NotImplementedError

    def frames(self, waves: Tensor, centred: bool = True) -> Tensor:
        """B x samples -> B x frames x window."""
        length = len(self.window)
        if centred:
            waves = F.pad(waves[:, None], (length // 2, length - length // 2), mode="reflect")[:, 0]
        return waves.unfold(1, length, self.hop)

    def power(self, frames: Tensor) -> Tensor:
        """B x frames x window -> B x mels x frames."""
        frames = frames * self.window
        if torch.compiler.is_exporting():
            # ONNX Runtime's own transform is slow and inexact unless its size is a power of two.
            basis = np.fft.rfft(np.eye(len(self.window)), n=self.fft)
            real, imaginary = (frames @ frames.new_tensor(x) for x in (basis.real, basis.imag))
        else:
            spectrum = torch.fft.rfft(frames, n=self.fft)
            real, imaginary = spectrum.real, spectrum.imag
        return ((real * real + imaginary * imaginary) @ self.bank).transpose(1, 2)


class EfficientATMel(LogMel):
    """EfficientAT's front end. Away from 32 kHz its durations and top band scale with the rate."""

    def __init__(self, rate: int, settings: MelSettings, mels: int) -> None:
        length, fft = (round(seconds * rate) for seconds in _SECONDS[settings])
        bank = _kaldi_bank(rate, fft, mels, low=0, high=rate * 15 / 32)
        super().__init__(torch.hann_window(length, periodic=False), fft, rate // 100, bank)

    def log_mel(self, waves: Tensor) -> Tensor:
        emphasised = waves[:, 1:] - _PRE_EMPHASIS * waves[:, :-1]
        return ((self.power(self.frames(emphasised)) + 1e-5).log() + 4.5) / 5


class WhisperMel(LogMel):
    """What Whisper's feature extractor computes, without padding to 30 s."""

    def __init__(self, mels: int) -> None:
        from transformers.audio_utils import mel_filter_bank  # takes seconds

        bank = mel_filter_bank(201, mels, 0, 8000, 16000, norm="slaney", mel_scale="slaney")
        super().__init__(torch.hann_window(400), 400, 160, bank)

    def log_mel(self, waves: Tensor) -> Tensor:
        level = self.power(self.frames(waves)[:, :-1]).clamp(min=1e-10).log10()
        return (torch.maximum(level, level.amax((1, 2), keepdim=True) - 8) + 4) / 4


class AstMel(LogMel):
    """What AST's feature extractor computes (Kaldi's filter bank), without padding to 10 s."""

    def __init__(self, mels: int, centre: float, spread: float) -> None:
        bank = _kaldi_bank(16000, 512, mels, low=20, high=8000)
        super().__init__(torch.hann_window(400, periodic=False), 512, 160, bank)
        self.centre, self.spread = centre, spread

    def log_mel(self, waves: Tensor) -> Tensor:
        frames = self.frames(waves, centred=False)
        frames = frames - frames.mean(2, keepdim=True)
        frames = frames - _PRE_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=2)
        level = self.power(frames).clamp(min=torch.finfo(torch.float32).eps).log()
        return (level - self.centre) / self.spread


def _kaldi_bank(rate: int, fft: int, mels: int, low: float, high: float) -> np.ndarray:
    """Triangles in mel, bins x mels. A narrow low one may hold no bin, as in the checkpoints."""
    edges = np.linspace(np.log1p(low / 700), np.log1p(high / 700), mels + 2)
    bins = np.log1p(np.fft.rfftfreq(fft, 1 / rate) / 700)
    return np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
