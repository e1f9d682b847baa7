"""What the vision-language builders share. `published` is a hub id, or empty for a tiny model."""

from pathlib import Path
from typing import Any

from torch import Tensor

from plica.models.image.pixels import Statistics
from plica.models.weights import load_config, repository
from plica.study.inputs import Input

CLIP_COLOURS: Statistics = (
    (0.48145466, 0.4578275, 0.40821073),
    (0.26862954, 0.26130258, 0.27577711),
)
MINUS_ONE_TO_ONE: Statistics = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))

TINY_VIT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}


def configure(
    cls: Any, published: str, tiny: dict[str, Any], spec: Input, assets: Path | None
) -> Any:
    if published:
        return load_config(cls, repository(published, spec, assets))
    return cls.config_class(**tiny)


def patch_grid(activation: Tensor, shape: tuple[int, ...], patch: int) -> Tensor:
    """1 x N x C tokens that end with the patches of a 3 x H x W picture -> C x rows x columns."""
    rows, columns = shape[1] // patch, shape[2] // patch
    return activation[0, -rows * columns :].T.unflatten(1, (rows, columns))
