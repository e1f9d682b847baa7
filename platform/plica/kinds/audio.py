"""A voice recording: windows of one length, at one level."""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from plica.hardware import to_device
from plica.kinds.kind import Kind, Recording
from plica.media import mp3_round_trip, read_channels
from plica.media.audio import mix
from plica.study.inputs import AudioInput

MAX_WINDOWS = 32
"""For each channel. A longer recording is sampled evenly from start to end."""
LEVEL = 0.05
"""The RMS that every recording is brought to. Its own level mostly tells the microphone apart."""
SILENCE_DB = 30
"""Sound this far below the voice is silence, and a channel this far below another is unused."""
BLOCK_SECONDS = 0.02


class Audio(Kind):
    """A piece is one window of float32 samples, and a batch is B x samples."""

    decoding: ClassVar[set[str]] = {"rate", "window", "trim_silence", "split_stereo", "mp3_kbps"}
    spec: AudioInput

    def decode(self, recording: Recording, *, training: bool) -> np.ndarray:
        spec = self.spec
        pieces = []
        for voice in self.voices(recording):
            if spec.mp3_kbps is not None:
                voice = mp3_round_trip(voice, spec.rate, spec.mp3_kbps).samples
            voice = voice - voice.mean()
            if spec.trim_silence:
                voice = _trim(voice, round(BLOCK_SECONDS * spec.rate))
            pieces.append(_windows(voice * (LEVEL / max(voice.std(), 1e-6)), self._window))
        return np.concatenate(pieces, dtype=np.float32)

    def voices(self, recording: Recording) -> np.ndarray:
        """The mono signals that the recording gives, before any other step: N x samples."""
        channels = read_channels(recording.content, self.spec.rate)
        if not self.spec.split_stereo:
            return mix(channels)[None]
        levels = channels.std(axis=1)
        return channels[_audible(levels, levels.max())]

    def blank(self, *, training: bool) -> np.ndarray:
        return np.zeros((1, self._window), np.float32)

    def batch(
        self, pieces: np.ndarray, device: torch.device, draws: Tensor | None = None
    ) -> Tensor:
        waves = to_device(pieces, device)
        if draws is None:
            return waves
        gain, roll = (2 * draws[:, :2, None] - 1).unbind(dim=1)
        shifts = (roll * self.spec.augment.roll * self.spec.rate).round().long()
        positions = (torch.arange(self._window, device=device) - shifts) % self._window
        return waves.gather(1, positions) * 10 ** (gain * self.spec.augment.gain / 20)

    @property
    def augments(self) -> bool:
        return any(self.spec.augment.model_dump().values())

    @property
    def _window(self) -> int:
        return round(self.spec.window * self.spec.rate)


def _audible(levels: np.ndarray, reference: float) -> np.ndarray:
    return levels >= reference * 10 ** (-SILENCE_DB / 20)


def _trim(voice: np.ndarray, block: int) -> np.ndarray:
    """The voice from its first sound to its last. A click is too brief to count as sound."""
    blocks = len(voice) // block
    if blocks < 5:
        return voice
    levels = voice[: blocks * block].reshape(blocks, block).std(axis=1)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(levels, 2, "reflect"), 5)
    sustained = np.median(around, axis=1)
    first, last = np.flatnonzero(_audible(sustained, sustained.max()))[[0, -1]]
    return voice[first * block : None if last == blocks - 1 else (last + 1) * block]


def _windows(voice: np.ndarray, length: int) -> np.ndarray:
    """Windows that overlap just enough to cover the voice. A short voice is looped."""
    if len(voice) <= length:
        return np.resize(voice, (1, length))
    count = min(math.ceil(len(voice) / length), MAX_WINDOWS)
    starts = np.linspace(0, len(voice) - length, count).round().astype(int)
    return np.stack([voice[start : start + length] for start in starts])
