"""Any image backbone, run on each frame. A temporal head follows it."""

from pathlib import Path

import torch
from torch import Tensor, nn

from plica.models.build import build_backbone
from plica.models.encoder import Encoder
from plica.models.image.pixels import require_shape
from plica.study.inputs import ImageInput, VideoInput

_SHARED = ("column", "backbone", "pretrained", "weights", "size", "options")


class PerFrame(Encoder):
    """B x T x 3 x H x W to B x T x width."""

    def __init__(self, spec: VideoInput, image: Encoder) -> None:
        super().__init__()
        self.shape = (spec.frames, 3, *spec.shape)
        self.image = image
        self.lora_targets = image.lora_targets

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        (clips,) = tensors
        require_shape(clips, self.shape)
        (frames,) = self.image.front(clips.flatten(0, 1))
        return (frames.unflatten(0, (-1, self.shape[0])),)

    def trunk(self, *tensors: Tensor) -> Tensor:
        return self.image.trunk(tensors[0].flatten(0, 1)).unflatten(0, (-1, self.shape[0]))

    def blocks(self) -> list[nn.Module]:
        return self.image.blocks()

    def save_assets(self, folder: Path) -> None:
        self.image.save_assets(folder)

    def heat_layer(self) -> nn.Module | None:
        return self.image.heat_layer()

    def as_grid(self, activation: Tensor) -> Tensor:
        return torch.stack([self.image.as_grid(frame) for frame in activation.split(1)], dim=1)


def per_frame(spec: VideoInput, assets: Path | None) -> PerFrame:
    shared = spec.model_dump(include=set(_SHARED))
    return PerFrame(spec, build_backbone(ImageInput(kind="image", **shared), assets))
