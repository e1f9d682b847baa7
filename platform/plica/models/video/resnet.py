"""Residual networks over clips, on pytorchvideo's blocks, and the layouts they load."""

from pathlib import Path
from typing import Any

import torch
from pytorchvideo.models.resnet import ResBlock, ResStage, create_resnet
from torch import Tensor, nn

from plica.models.image.pixels import Statistics
from plica.models.video.clips import ClipEncoder, renamed
from plica.models.weights import State, load_strictly, read_state, weights_source
from plica.study.inputs import VideoInput

ZOO = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics"
TINY_STRIDES = (1, 2, 1, 2)

_MMACTION_TO_TORCHVISION = {
    r"^cls_head\.": None,
    r"^backbone\.": "",
    r"\.net\.": ".",  # a temporal shift's wrapper
    r"conv(\d)\.bn\.": r"bn\1.",
    r"conv(\d)\.conv\.": r"conv\1.",
    r"downsample\.conv\.": "downsample.0.",
    r"downsample\.bn\.": "downsample.1.",
}


class ResidualEncoder(ClipEncoder):
    """The mean over time and space of what `net` makes of B x 3 x T x H x W."""

    lora_targets = ("conv_a", "conv_b", "conv_c")

    def __init__(self, spec: VideoInput, statistics: Statistics, net: Any, width: int) -> None:
        super().__init__(spec, statistics)
        self.net = net
        self.width = width

    def trunk(self, *tensors: Tensor) -> Tensor:
        return self.net(tensors[0].transpose(1, 2)).mean((2, 3, 4))

    def blocks(self) -> list[nn.Module]:
        return [module for module in self.net.modules() if isinstance(module, ResBlock)]

    def heat_layer(self) -> nn.Module:
        return self.blocks()[-1]


def resnet50(tiny: bool, **arguments: Any) -> tuple[Any, int]:
    """A headless network and its width. It is SlowOnly unless `arguments` say otherwise."""
    arguments = {"stem_conv_kernel_size": (1, 7, 7), "head": None} | arguments
    if not tiny:
        return create_resnet(**arguments), 2048
    strides = {"stage_spatial_h_stride": TINY_STRIDES, "stage_spatial_w_stride": TINY_STRIDES}
    return shallow(create_resnet(stem_dim_out=8, **strides, **arguments)), 256


def shallow(net: nn.Module) -> nn.Module:
    """Keep one block a stage, and open its residual branch, which pytorchvideo starts at zero."""
    for stage in [module for module in net.modules() if isinstance(module, ResStage)]:
        stage.res_blocks = stage.res_blocks[:1]
        nn.init.ones_(stage.res_blocks[0].branch2.norm_c.weight)
    return net


def load_zoo(net: Any, spec: VideoInput, assets: Path | None, published: str | None) -> None:
    """Load a checkpoint in pytorchvideo's layout, without its classifier."""
    if source := weights_source(spec, assets, published):
        load_strictly(net, renamed(read_state(source), {r"^blocks\.\d\.proj\.": None}), source)


def load_resnet(net: Any, state: State, source: str) -> None:
    """Load a ResNet-50 in torchvision's or MMAction2's layout.

    An image kernel fills the middle of a temporal one, so a still clip gives the image's features.
    """
    stages = [index for index, block in enumerate(net.blocks) if isinstance(block, ResStage)]
    rules = _MMACTION_TO_TORCHVISION | {
        r"^fc\.": None,
        r"^conv1\.": "blocks.0.conv.",
        r"^bn1\.": "blocks.0.norm.",
        **{rf"^layer{n}\.": f"blocks.{index}.res_blocks." for n, index in enumerate(stages, 1)},
        **{rf"\.conv{n}\.": f".branch2.conv_{part}." for n, part in enumerate("abc", 1)},
        **{rf"\.bn{n}\.": f".branch2.norm_{part}." for n, part in enumerate("abc", 1)},
        r"downsample\.0\.": "branch1_conv.",
        r"downsample\.1\.": "branch1_norm.",
    }
    state = renamed(state, rules)
    for key, own in net.state_dict().items():
        if own.ndim == 5 and key in state and state[key].ndim == 4:
            kernel, still = state[key], torch.zeros_like(state[key])
            reach = own.shape[2] // 2
            state[key] = torch.stack([still] * reach + [kernel] + [still] * reach, dim=2)
    load_strictly(net, state, source)
