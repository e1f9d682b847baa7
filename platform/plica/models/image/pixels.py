"""What encoders of stills and of clips have in common."""

import json
from collections.abc import Sequence

import torch
from torch import Tensor

from plica.errors import InputError
from plica.models.encoder import Encoder
from plica.models.weights import model_file

Statistics = tuple[Sequence[float], Sequence[float]]
"""The mean and deviation of red, green and blue that a backbone was trained with."""

IMAGENET: Statistics = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CENTRED: Statistics = ((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))
UNCHANGED: Statistics = ((0, 0, 0), (1, 1, 1))


class PixelEncoder(Encoder):
    """Accepts one shape of example, 3 x H x W or T x 3 x H x W, and normalises it.

    The statistics are part of the state, so that they travel with the weights.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...], statistics: Statistics) -> None:
        super().__init__()
        self.shape = shape
        for name, values in zip(("mean", "std"), statistics, strict=True):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1))

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        (pixels,) = tensors
        require_shape(pixels, self.shape)
        return ((pixels - self.mean) / self.std,)


def require_shape(batch: Tensor, shape: tuple[int, ...]) -> None:
    if batch.shape[1:] != shape:
        raise InputError(
            f"This backbone was built for examples of shape {shape}, not "
            f"{tuple(batch.shape[1:])}. Use the study's `size`, and its `frames` for video."
        )


def processor_statistics(name: str) -> Statistics:
    """Those in a transformers model's preprocessor_config.json, or ImageNet's if it has none."""
    file = model_file(name, "preprocessor_config.json")
    settings = json.loads(file.read_bytes()) if file else {}
    if not settings.get("do_normalize", True):
        return UNCHANGED
    return settings.get("image_mean", IMAGENET[0]), settings.get("image_std", IMAGENET[1])
