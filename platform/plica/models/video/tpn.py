"""TPN (Yang et al., 2020): a temporal pyramid over the last two stages of SlowOnly."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from plica.errors import StudyError
from plica.models.image.pixels import IMAGENET
from plica.models.video.clips import OPENMMLAB, image_source, renamed
from plica.models.video.resnet import ResidualEncoder, load_resnet, resnet50
from plica.models.weights import load_strictly, read_state, weights_source
from plica.study.inputs import VideoInput

_PUBLISHED = (
    f"{OPENMMLAB}/v1.0/recognition/tpn/tpn_imagenet_pretrained_slowonly_r50_8x8x1_150e_kinetics_rgb/"
    "tpn-slowonly_imagenet-pretrained-r50_8xb8-8x8x1-150e_kinetics400-rgb_20220913-fed3f4c1.pth"
)
_NECK_LAYOUT = {
    r"^(?!neck\.)|aux_head": None,
    r"^neck\.": "",
    r"^spatial_modulation\.spatial_modulation\.0\.0\.": "shrink.",
    r"^temporal_modulation_ops\.(\d)\.conv\.conv\.": r"tempos.\1.",
    r"^downsample_ops\.0\.conv\.conv\.": "lift.",
    r"^level_fusion_1\.": "top_down.",
    r"^level_fusion_2\.": "bottom_up.",
    r"downsamples\.(\d)\.conv\.": r"levels.\1.",
    r"fusion_conv\.|^pyramid_fusion\.": "join.",
}
_OVER_TIME: dict[str, Any] = {"kernel_size": (3, 1, 1), "padding": (1, 0, 0), "bias": False}


class Fusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_unit(width // 2, width // 2, groups=32) for _ in range(2))
        self.join = _unit(width, width)

    def forward(self, *grids: Tensor) -> Tensor:
        mixed = [level(grid) for level, grid in zip(self.levels, grids, strict=True)]
        return self.join(torch.cat(mixed, dim=1))


class Pyramid(nn.Module):
    """Joins a stage of width / 2 channels with the next, which has half its height and width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.shrink = _unit(half, width, (1, 3, 3), stride=(1, 2, 2), padding=(0, 1, 1))
        self.tempos = nn.ModuleList(
            nn.Conv3d(width, half, groups=32, **_OVER_TIME) for _ in range(2)
        )
        self.pool = nn.MaxPool3d((8, 1, 1), ceil_mode=True)
        self.top_down = Fusion(width)
        self.lift = nn.Conv3d(half, half, **_OVER_TIME)
        self.bottom_up = Fusion(width)
        self.join = _unit(2 * width, width)
        for layer in self.modules():
            if isinstance(layer, nn.Conv3d):
                nn.init.xavier_uniform_(layer.weight)

    def forward(self, lower: Tensor, upper: Tensor) -> Tensor:
        upper = self.pool(self.tempos[1](upper))
        lower = self.pool(self.tempos[0](self.shrink(lower))) + upper
        flows = [self.top_down(lower, upper), self.bottom_up(lower, upper + self.lift(lower))]
        return self.join(torch.cat(flows, dim=1))


class Tpn(ResidualEncoder):
    def __init__(self, spec: VideoInput, tiny: bool) -> None:
        super().__init__(spec, IMAGENET, *resnet50(tiny))
        self.pyramid = Pyramid(self.width)

    def trunk(self, *tensors: Tensor) -> Tensor:
        *stages, last = self.net.blocks
        grid = tensors[0].transpose(1, 2)
        for stage in stages:
            grid = stage(grid)
        return self.pyramid(grid, last(grid)).mean((2, 3, 4))

    def heat_layer(self) -> nn.Module:
        return self.net.blocks[-2]  # both levels of the pyramid come from it


def tpn(spec: VideoInput, assets: Path | None, start_from: str | None = None) -> Tpn:
    source = image_source(spec, assets, start_from)
    if source is None:
        return _load(Tpn(spec, tiny=False), weights_source(spec, assets, _PUBLISHED))
    if spec.adapt == "frozen":
        raise StudyError(
            "Backbone 'tpn' with `start_from` has an untrained pyramid. Set adapt to lora or full."
        )
    encoder = Tpn(spec, tiny=False)
    load_resnet(encoder.net, read_state(source), source)
    encoder.new_parameters = ("pyramid.",)
    return encoder


def tpn_tiny(spec: VideoInput, assets: Path | None) -> Tpn:
    return _load(Tpn(spec, tiny=True), weights_source(spec, assets))


def _load(encoder: Tpn, source: str | None) -> Tpn:
    if source:
        state = read_state(source)
        load_resnet(encoder.net, renamed(state, {r"^neck\.": None}), source)
        load_strictly(encoder.pyramid, renamed(state, _NECK_LAYOUT), source)
    return encoder


def _unit(before: int, after: int, kernel: Any = 1, **arguments: Any) -> nn.Module:
    conv = nn.Conv3d(before, after, kernel, bias=False, **arguments)
    return nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm3d(after), activation=nn.ReLU()))
