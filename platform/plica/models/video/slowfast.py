"""SlowFast (Feichtenhofer et al., 2019): a wide pathway on few frames, a narrow one on all."""

from pathlib import Path
from typing import Any

import torch
from pytorchvideo.models.slowfast import create_slowfast
from torch import Tensor, nn

from plica.models.video.clips import KINETICS, require_multiples
from plica.models.video.resnet import TINY_STRIDES, ZOO, ResidualEncoder, load_zoo, shallow
from plica.study.inputs import VideoInput

_SPEED_RATIO = 4


class SlowFast(ResidualEncoder):
    def __init__(self, spec: VideoInput, net: Any, width: int) -> None:
        require_multiples(spec, frames=_SPEED_RATIO)
        del net.blocks[-1]  # pools of a fixed size
        super().__init__(spec, KINETICS, net, width)
        self.places = nn.Identity()
        spread = torch.linspace(0, spec.frames - 1, spec.frames // _SPEED_RATIO, device="cpu")
        self._slow_frames = spread.long().tolist()

    def trunk(self, *tensors: Tensor) -> Tensor:
        (clips,) = tensors
        slow, fast = self.net([clips[:, self._slow_frames].transpose(1, 2), clips.transpose(1, 2)])
        fast = fast.unflatten(2, (-1, _SPEED_RATIO)).mean(3)
        return self.places(torch.cat([slow, fast], dim=1)).mean((2, 3, 4))

    def blocks(self) -> list[nn.Module]:
        """Each is a slow block together with the fast one at the same depth."""
        pathways = [stage.multipathway_blocks for stage in self.net.blocks[1:]]
        return [
            nn.ModuleList(pair)
            for slow, fast in pathways
            for pair in zip(slow.res_blocks, fast.res_blocks, strict=True)
        ]

    def heat_layer(self) -> nn.Module:
        return self.places


def slowfast(spec: VideoInput, assets: Path | None) -> SlowFast:
    encoder = SlowFast(spec, create_slowfast(head=None), width=2048 + 256)
    load_zoo(encoder.net, spec, assets, f"{ZOO}/SLOWFAST_8x8_R50.pyth")
    return encoder


def slowfast_tiny(spec: VideoInput, assets: Path | None) -> SlowFast:
    net = create_slowfast(
        head=None,
        stem_dim_outs=(8, 4),
        slowfast_channel_reduction_ratio=(2,),
        stage_spatial_strides=(TINY_STRIDES, TINY_STRIDES),
    )
    encoder = SlowFast(spec, shallow(net), width=256 + 128)
    load_zoo(encoder.net, spec, assets, None)
    return encoder
