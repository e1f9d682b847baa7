"""TSM (Lin et al., 2019): a ResNet-50 on each frame, whose blocks borrow from the neighbours."""

from pathlib import Path

import torch
from torch import Tensor, nn

from plica.models.image.pixels import IMAGENET
from plica.models.video.clips import OPENMMLAB, image_source
from plica.models.video.resnet import ResidualEncoder, load_resnet, resnet50
from plica.models.weights import read_state, weights_source
from plica.study.inputs import VideoInput

_RECIPE = "tsm_imagenet-pretrained-r50_8xb16-1x1x8-50e_kinetics400-rgb"
_PUBLISHED = f"{OPENMMLAB}/v1.0/recognition/tsm/{_RECIPE}/{_RECIPE}_20220831-64d69186.pth"


def tsm(spec: VideoInput, assets: Path | None, start_from: str | None = None) -> ResidualEncoder:
    source = image_source(spec, assets, start_from) or weights_source(spec, assets, _PUBLISHED)
    return _build(spec, source, tiny=False)


def tsm_tiny(spec: VideoInput, assets: Path | None) -> ResidualEncoder:
    return _build(spec, weights_source(spec, assets), tiny=True)


def shift(grid: Tensor) -> Tensor:
    """In B x C x T x H x W, an eighth of C comes from the next frame and one from the previous."""
    eighth = grid.shape[1] // 8
    ahead, behind, rest = grid.split([eighth, eighth, grid.shape[1] - 2 * eighth], dim=1)
    beyond = torch.zeros_like(ahead[:, :, :1])
    ahead = torch.cat([ahead[:, :, 1:], beyond], dim=2)
    behind = torch.cat([beyond, behind[:, :, :-1]], dim=2)
    return torch.cat([ahead, behind, rest], dim=1)


def _shift_input(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return shift(*inputs)


def _build(spec: VideoInput, source: str | None, tiny: bool) -> ResidualEncoder:
    net, width = resnet50(tiny, stage_conv_a_kernel_size=(1, 1, 1))
    if source:
        load_resnet(net, read_state(source), source)
    encoder = ResidualEncoder(spec, IMAGENET, net, width)
    for block in encoder.blocks():
        block.get_submodule("branch2").register_forward_pre_hook(_shift_input)
    return encoder
