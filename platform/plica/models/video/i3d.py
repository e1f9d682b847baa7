"""I3D (Carreira and Zisserman, 2017) on a ResNet-50."""

from pathlib import Path

from torch import nn

from plica.models.image.pixels import IMAGENET
from plica.models.video.clips import KINETICS, image_source, require_multiples
from plica.models.video.resnet import ZOO, ResidualEncoder, load_resnet, load_zoo, resnet50
from plica.models.weights import read_state
from plica.study.inputs import VideoInput

_INFLATED, _FLAT = (3, 1, 1), (1, 1, 1)


def i3d(spec: VideoInput, assets: Path | None, start_from: str | None = None) -> ResidualEncoder:
    return _build(spec, assets, start_from, f"{ZOO}/I3D_8x8_R50.pyth", tiny=False)


def i3d_tiny(spec: VideoInput, assets: Path | None) -> ResidualEncoder:
    return _build(spec, assets, None, None, tiny=True)


def _build(
    spec: VideoInput, assets: Path | None, start_from: str | None, published: str | None, tiny: bool
) -> ResidualEncoder:
    require_multiples(spec, frames=2)
    net, width = resnet50(
        tiny,
        stem_conv_kernel_size=(5, 7, 7),
        stage1_pool=nn.MaxPool3d,
        stage_conv_a_kernel_size=(
            _INFLATED,
            [_INFLATED, _FLAT],
            [_INFLATED, _FLAT],
            [_FLAT, _INFLATED],
        ),
    )
    if source := image_source(spec, assets, start_from):
        load_resnet(net, read_state(source), source)
        return ResidualEncoder(spec, IMAGENET, net, width)
    load_zoo(net, spec, assets, published)
    return ResidualEncoder(spec, KINETICS, net, width)
