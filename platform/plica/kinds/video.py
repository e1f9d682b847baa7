"""A clip: frames evenly spaced in time."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from plica.kinds.kind import Kind, Recording
from plica.kinds.pictures import augment_pictures, mirror_pictures, to_unit
from plica.media import read_video
from plica.study.inputs import VideoInput

CANDIDATES = 3
"""Frames kept for each one used, under jitter. The middle one is what prediction sees."""


class Video(Kind):
    """A piece is uint8 T x H x W x 3, and a batch B x T x 3 x H x W in [0, 1]."""

    decoding: ClassVar[set[str]] = {"size", "crop", "frames", "jitter", "start", "end"}
    spec: VideoInput

    def decode(self, recording: Recording, *, training: bool) -> np.ndarray:
        clip = read_video(
            recording.content,
            self._stored_frames(training),
            size=self.spec.shape,
            crop=self.spec.crop,
            start=recording.start,
            end=recording.end,
        )
        return clip[None]

    def blank(self, *, training: bool) -> np.ndarray:
        return np.zeros((1, self._stored_frames(training), *self.spec.shape, 3), np.uint8)

    def batch(
        self, pieces: np.ndarray, device: torch.device, draws: Tensor | None = None
    ) -> Tensor:
        count, frames = len(pieces), self.spec.frames
        if pieces.shape[1] != frames:
            choices = 1 if draws is None else _jitter(draws[:, 6], frames)
            pieces = pieces[np.arange(count)[:, None], CANDIDATES * np.arange(frames) + choices]
        clips = to_unit(pieces, device)
        if draws is None:
            return clips
        # With frames as channels, a whole clip gets one zoom, turn and light.
        augmented = augment_pictures(clips.flatten(1, 2), draws, self.spec.augment)
        return augmented.unflatten(1, (frames, 3))

    def mirror(self, batch: Tensor, chosen: Tensor) -> Tensor:
        return mirror_pictures(batch, chosen)

    @property
    def augments(self) -> bool:
        return self.spec.jitter or any(self.spec.augment.model_dump().values())

    def _stored_frames(self, training: bool) -> int:
        return self.spec.frames * (CANDIDATES if training and self.spec.jitter else 1)


def _jitter(draws: Tensor, frames: int) -> np.ndarray:
    """B x frames choices among the candidates, each row seeded by its own draw."""
    seeds = [int(draw * 2**32) for draw in draws.tolist()]
    return np.stack([np.random.default_rng(s).integers(CANDIDATES, size=frames) for s in seeds])
