"""Stills."""

from typing import ClassVar

import numpy as np
import torch
from PIL import Image as Pillow
from torch import Tensor

from plica.kinds.kind import Kind, Recording
from plica.kinds.pictures import augment_pictures, mirror_pictures, to_unit
from plica.media import read_image
from plica.study.inputs import ImageInput


class Image(Kind):
    spec: ImageInput
    decoding: ClassVar[set[str]] = {"size", "crop", "grey"}

    def decode(self, recording: Recording, *, training: bool) -> np.ndarray:
        pixels = read_image(recording.content, size=self.spec.shape, crop=self.spec.crop)
        return self.as_pieces(pixels)

    def as_pieces(self, pixels: np.ndarray) -> np.ndarray:
        """An H x W x 3 picture, already cropped and resized, as `decode` would give it."""
        if self.spec.grey:
            pixels = np.array(Pillow.fromarray(pixels).convert("L").convert("RGB"))
        return pixels[None]

    def blank(self, *, training: bool) -> np.ndarray:
        return np.zeros((1, *self.spec.shape, 3), np.uint8)

    def batch(
        self, pieces: np.ndarray, device: torch.device, draws: Tensor | None = None
    ) -> Tensor:
        pictures = to_unit(pieces, device)
        if draws is not None:
            pictures = augment_pictures(pictures, draws, self.spec.augment)
        return pictures.contiguous(memory_format=torch.channels_last)

    def mirror(self, batch: Tensor, chosen: Tensor) -> Tensor:
        return mirror_pictures(batch, chosen)

    @property
    def augments(self) -> bool:
        return any(self.spec.augment.model_dump().values())
