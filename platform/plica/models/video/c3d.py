"""C3D (Tran et al., 2015): plain 3 x 3 x 3 convolutions and two dense layers."""

from collections import OrderedDict
from pathlib import Path

from torch import Tensor, nn

from plica.errors import StudyError
from plica.models.image.pixels import CENTRED, Statistics
from plica.models.video.clips import OPENMMLAB, ClipEncoder, renamed, require_multiples
from plica.models.weights import load_strictly, read_state, weights_source
from plica.study.inputs import VideoInput

_PUBLISHED = f"{OPENMMLAB}/recognition/c3d/c3d_sports1m_pretrain_20201016-dcc47ddc.pth"
_SPORTS_1M: Statistics = ((104 / 255, 117 / 255, 128 / 255), (1 / 255,) * 3)
_LAYOUT = {
    r"^cls_head\.": None,
    r"^backbone\.": "",
    r"^(conv\d[ab])\.conv\.": r"convolutions.\1.",
    r"^fc": "dense.fc",
}


class C3d(ClipEncoder):
    """`groups` holds the channels of the convolutions before each pooling."""

    def __init__(
        self,
        spec: VideoInput,
        statistics: Statistics,
        groups: list[list[int]],
        width: int,
        dropout: float,
    ) -> None:
        stride = 2 ** (len(groups) - 1)
        require_multiples(spec, frames=stride, side=stride)
        super().__init__(spec, statistics)
        self.convolutions = nn.Sequential()
        add, channels = self.convolutions.add_module, 3
        for number, group in enumerate(groups, 1):
            for letter, after in zip("ab", group, strict=False):
                add(f"conv{number}{letter}", nn.Conv3d(channels, after, 3, padding=1))
                add(f"relu{number}{letter}", nn.ReLU())
                channels = after
            kernel = (1, 2, 2) if number == 1 else (2, 2, 2)
            padding = (0, 1, 1) if number == len(groups) else (0, 0, 0)
            add(f"pool{number}", nn.MaxPool3d(kernel, padding=padding))
        rows, columns = (side // stride // 2 + 1 for side in spec.shape)
        self.dense = nn.Sequential(
            OrderedDict(
                fc6=nn.Linear(channels * (spec.frames // stride) * rows * columns, width),
                relu6=nn.ReLU(),
                dropout=nn.Dropout(dropout),
                fc7=nn.Linear(width, width),
                relu7=nn.ReLU(),
            )
        )
        layers = {n: m for n, m in self.named_modules() if isinstance(m, nn.Conv3d | nn.Linear)}
        self.lora_targets = tuple(layers)
        for layer in layers.values():
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def trunk(self, *tensors: Tensor) -> Tensor:
        return self.dense(self.convolutions(tensors[0].transpose(1, 2)).flatten(1))

    def blocks(self) -> list[nn.Module]:
        return [self.get_submodule(name) for name in self.lora_targets]

    def heat_layer(self) -> nn.Module:
        return self.convolutions[-2]


def c3d(spec: VideoInput, assets: Path | None) -> C3d:
    source = weights_source(spec, assets, _PUBLISHED)
    if source and (spec.frames, *spec.shape) != (16, 112, 112):
        raise StudyError(
            "The weights of backbone 'c3d' fit one shape of clip. Set `frames: 16` and `size: 112`."
        )
    groups = [[64], [128], [256, 256], [512, 512], [512, 512]]
    return _load(C3d(spec, _SPORTS_1M if source else CENTRED, groups, 4096, dropout=0.5), source)


def c3d_tiny(spec: VideoInput, assets: Path | None) -> C3d:
    encoder = C3d(spec, CENTRED, [[8], [16], [16], [32]], 64, dropout=0)
    return _load(encoder, weights_source(spec, assets))


def _load(encoder: C3d, source: str | None) -> C3d:
    if source:
        state = renamed(read_state(source), _LAYOUT) | {"mean": encoder.mean, "std": encoder.std}
        load_strictly(encoder, state, source)
    return encoder
