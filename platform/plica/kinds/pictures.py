"""What stills and video share: moving pixels to the device, and augmenting whole batches."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from plica.hardware import to_device
from plica.study.inputs import PictureAugment


def to_unit(pieces: np.ndarray, device: torch.device) -> Tensor:
    """uint8 ... x H x W x 3 as floats in [0, 1], ... x 3 x H x W, still channels-last in memory."""
    return to_device(pieces, device).movedim(-1, -3).float().div_(255)


def mirror_pictures(batch: Tensor, chosen: Tensor) -> Tensor:
    return torch.where(chosen.view(-1, *[1] * (batch.ndim - 1)), batch.flip(-1), batch)


def augment_pictures(batch: Tensor, draws: Tensor, settings: PictureAugment) -> Tensor:
    """Crop, turn and relight each B x C x H x W picture by its first six draws."""
    zoom, across, down, turn, brightness, contrast = (2 * draws[:, :6] - 1).unbind(1)
    if settings.zoom or settings.rotate:
        scale = 1 - settings.zoom * (zoom + 1) / 2
        angle = turn * math.radians(settings.rotate)
        cos, sin = scale * angle.cos(), scale * angle.sin()
        aspect = batch.shape[-2] / batch.shape[-1]
        rows = [cos, -sin * aspect, across * (1 - scale), sin / aspect, cos, down * (1 - scale)]
        transform = torch.stack(rows, 1).view(-1, 2, 3)
        grid = functional.affine_grid(transform, list(batch.shape), align_corners=False)
        batch = functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)
    if settings.light:
        gain = (1 + settings.light * brightness).view(-1, 1, 1, 1)
        stretch = (1 + settings.light * contrast).view(-1, 1, 1, 1)
        offset = batch.mean((1, 2, 3), keepdim=True) * (1 - stretch) * gain
        batch = torch.addcmul(offset, batch, stretch * gain).clamp_(0, 1)
    return batch
