"""Small convolutional networks that train from scratch."""

from collections import OrderedDict
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from plica.models.image.pixels import CENTRED, UNCHANGED, PixelEncoder, Statistics
from plica.models.weights import load_strictly, read_state, weights_source
from plica.study.inputs import PictureInput


class SmallCnn(PixelEncoder):
    """Stages of convolution, then the mean of each quadrant, which keeps left apart from right."""

    lora_targets = ("conv",)

    def __init__(self, spec: PictureInput, statistics: Statistics, stages: list[nn.Module]) -> None:
        super().__init__((3, *spec.shape), statistics)
        self.stages = nn.Sequential(*stages)

    def trunk(self, *tensors: Tensor) -> Tensor:
        grid = self.stages(*tensors)
        quadrants = [part for half in _halves(grid, 2) for part in _halves(half, 3)]
        return torch.cat([quadrant.mean((2, 3)) for quadrant in quadrants], dim=1)

    def blocks(self) -> list[nn.Module]:
        return list(self.stages)

    def heat_layer(self) -> nn.Module:
        return self.stages[-1]


def compact_cnn(spec: PictureInput, assets: Path | None) -> SmallCnn:
    """For the sulcus paper's small frames, with pixels left in [0, 1] as it describes."""
    stages = [
        _stage(
            conv=nn.Conv2d(before, after, 3, padding=1, bias=False),
            norm=nn.BatchNorm2d(after),
            activation=nn.ReLU(),
            pool=nn.MaxPool2d(2, ceil_mode=True),
        )
        for before, after in pairwise((3, 32, 64, 128, 128))
    ]
    return _loaded(SmallCnn(spec, UNCHANGED, stages), spec, assets)


def cnn_tiny(spec: PictureInput, assets: Path | None) -> SmallCnn:
    """Without batch norm or dropout, so an example's features never depend on its batch."""
    stages = [
        _stage(
            conv=nn.Conv2d(before, after, 3, stride=2, padding=1),
            norm=nn.GroupNorm(2, after),
            activation=nn.ReLU(),
        )
        for before, after in pairwise((3, 16, 32, 32))
    ]
    return _loaded(SmallCnn(spec, CENTRED, stages), spec, assets)


def _stage(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def _halves(grid: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Both share the middle line when the length is odd."""
    length = (grid.shape[axis] + 1) // 2
    return grid.narrow(axis, 0, length), grid.narrow(axis, grid.shape[axis] - length, length)


def _loaded(encoder: SmallCnn, spec: PictureInput, assets: Path | None) -> SmallCnn:
    if source := weights_source(spec, assets):
        load_strictly(encoder, read_state(source), source)
    return encoder
