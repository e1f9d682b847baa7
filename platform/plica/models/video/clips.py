"""What the video families share: the clip's shape, and moving weights between layouts."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from plica.errors import StudyError
from plica.models.build import build_backbone
from plica.models.image.pixels import PixelEncoder, Statistics, processor_statistics
from plica.models.weights import (
    State,
    is_file,
    load_pretrained,
    loads_weights,
    repository,
    weights_source,
)
from plica.study.inputs import ImageInput, VideoInput

KINETICS: Statistics = ((0.45, 0.45, 0.45), (0.225, 0.225, 0.225))
OPENMMLAB = "https://download.openmmlab.com/mmaction"


class ClipEncoder(PixelEncoder):
    """B x T x 3 x H x W to B x width."""

    def __init__(self, spec: VideoInput, statistics: Statistics) -> None:
        super().__init__((spec.frames, 3, *spec.shape), statistics)


def require_multiples(spec: VideoInput, frames: int = 1, side: int = 1) -> None:
    """Refuse a clip of which strides or patches would drop a part."""
    if spec.frames % frames:
        raise StudyError(
            f"Backbone {spec.backbone!r} needs `frames` to be a multiple of {frames}, "
            f"not {spec.frames}."
        )
    if any(length % side for length in spec.shape):
        raise StudyError(
            f"Backbone {spec.backbone!r} needs `size` to be a multiple of {side}, not {spec.size}."
        )


def image_source(spec: VideoInput, assets: Path | None, start_from: str | None) -> str | None:
    """The image weights to start from, or None when none are to be loaded."""
    if start_from and spec.weights:
        raise StudyError(
            f"Backbone {spec.backbone!r} has both `weights` and the option `start_from`. Keep one."
        )
    return start_from if loads_weights(spec, assets, start_from) else None


def image_transformer(spec: VideoInput, name: str, *model_types: str) -> tuple[Any, Statistics]:
    """A pretrained image model from transformers, of one of these types."""
    image: Any = build_backbone(ImageInput(kind="image", column=spec.column, backbone=name))
    config = getattr(getattr(image, "model", None), "config", None)
    if config is None or config.model_type not in model_types:
        raise StudyError(
            f"Backbone {spec.backbone!r} cannot start from {name!r}. Set `start_from` to a "
            f"transformers model of type {' or '.join(model_types)}."
        )
    return image.model, (image.mean.flatten().tolist(), image.std.flatten().tolist())


def renamed(state: Mapping[str, Tensor], rules: Mapping[str, str | None]) -> State:
    """Apply each pattern's replacement to every key, in order. None drops the tensor."""
    state = dict(state)
    for pattern, replacement in rules.items():
        if replacement is None:
            state = {key: value for key, value in state.items() if not re.search(pattern, key)}
        else:
            state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return dict(state)


def resized(embeddings: Tensor, old: tuple[int, ...], new: tuple[int, ...]) -> Tensor:
    """Resample 1 x N x C embeddings from one grid of one, two or three axes to another."""
    if old == new:
        return embeddings
    grid = embeddings.transpose(1, 2).unflatten(2, old)
    mode = ("linear", "bicubic", "trilinear")[len(old) - 1]
    return functional.interpolate(grid, new, mode=mode).flatten(2).transpose(1, 2).contiguous()


def resized_positions(positions: Tensor, grid: tuple[int, int]) -> Tensor:
    """The same for a class token followed by a square of patches."""
    side = round((positions.shape[1] - 1) ** 0.5)
    return torch.cat([positions[:, :1], resized(positions[:, 1:], (side, side), grid)], dim=1)


def patch_grid(spec: VideoInput, patch: int) -> tuple[int, int]:
    require_multiples(spec, side=patch)
    return spec.shape[0] // patch, spec.shape[1] // patch


def frame_tokens_as_grid(tokens: Tensor, grid: tuple[int, int]) -> Tensor:
    """T x (1 + H W) x C to C x T x H x W."""
    return tokens[:, 1:].unflatten(1, grid).permute(3, 0, 1, 2)


def load_video_transformer(
    cls: Any, spec: VideoInput, assets: Path | None, name: str | None, untrained: Any
) -> tuple[Any, Statistics]:
    """A transformers video model from the folder or hub id `name`, and its pixel statistics.

    A built-in backbone gives its configuration as `untrained`, and so needs no hub to start from
    random weights or from a file.
    """
    source = weights_source(spec, assets, name)
    if untrained is not None and assets is None and (source is None or is_file(source)):
        return load_pretrained(cls, spec.backbone, spec, None, untrained), KINETICS
    home = repository(name or spec.backbone, spec, assets)
    return load_pretrained(cls, home, spec, assets), processor_statistics(home)
