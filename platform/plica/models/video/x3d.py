"""X3D-S (Feichtenhofer, 2020), the cheapest of the clip networks."""

from pathlib import Path
from typing import Any

from pytorchvideo.models.x3d import create_x3d
from torch import nn

from plica.models.video.clips import KINETICS
from plica.models.video.resnet import ZOO, ResidualEncoder, load_zoo, shallow
from plica.study.inputs import VideoInput


def x3d(spec: VideoInput, assets: Path | None) -> ResidualEncoder:
    net = _headless(2048)
    load_zoo(net, spec, assets, f"{ZOO}/X3D_S.pyth")
    return ResidualEncoder(spec, KINETICS, net, 2048)


def x3d_tiny(spec: VideoInput, assets: Path | None) -> ResidualEncoder:
    net = _headless(64, width_factor=1, depth_factor=1, stage_spatial_stride=(2, 2, 2, 1))
    load_zoo(shallow(net), spec, assets, None)
    return ResidualEncoder(spec, KINETICS, net, 64)


def _headless(width: int, **arguments: Any) -> nn.Module:
    # SiLU is pytorchvideo's Swish, without the custom autograd function that hinders export.
    net = create_x3d(head_dim_out=width, inner_act=nn.SiLU, **arguments)
    # pytorchvideo's scale leaves depthwise outputs so small that batch norm's running variance,
    # which starts at 1, stays far too high through a short training.
    for layer in net.modules():
        if isinstance(layer, nn.Conv3d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_in", nonlinearity="relu")
    projection = net.blocks[-1].pool
    projection.pool = nn.AdaptiveAvgPool3d(1)
    net.blocks[-1] = nn.Sequential()
    net.blocks[-1].add_module("pool", projection)  # where the checkpoint has it
    return net
