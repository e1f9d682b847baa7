"""From the encoders' features to each task's logits."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from plica.study.settings import ModelSettings

_MOTION_WIDTH = 128


class Readout(nn.Module):
    """Built from shapes alone, so stored features train it without their encoder."""

    def __init__(
        self, shapes: Sequence[Sequence[int]], settings: ModelSettings, classes: Mapping[str, int]
    ) -> None:
        super().__init__()
        self.tasks = list(classes)
        self.standardisers = nn.ModuleList(Standardiser(shape[-1]) for shape in shapes)
        self.necks = nn.ModuleList()
        width = 0
        for shape in shapes:
            neck, neck_width = _neck(shape, settings)
            self.necks.append(neck)
            width += neck_width
        self.fusion: nn.Module = nn.Identity()
        if settings.fusion == "linear":
            self.fusion, width = nn.Linear(width, settings.width), settings.width
        self.heads = nn.ModuleList(_head(width, count, settings) for count in classes.values())

    def forward(self, features: Sequence[Tensor], present: Tensor) -> list[Tensor]:
        """`present` (B x inputs) is 0 where an input is missing. Gives each task B x classes."""
        parts = [
            self.necks[at](self.standardisers[at](values)) * present[:, at, None]
            for at, values in enumerate(features)
        ]
        fused = self.fusion(torch.cat(parts, dim=1))
        logits = [head(fused) for head in self.heads]
        # Cross-entropy over (0, z) is binary cross-entropy with the one logit z.
        return [torch.cat([z * 0, z], dim=1) if z.shape[1] == 1 else z for z in logits]


class Standardiser(nn.Module):
    """Puts every frozen backbone on one scale, so that one learning rate suits them all."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, features: Tensor) -> None:
        """From training examples only: N x width, or N x T x width."""
        spread, mean = torch.std_mean(features.flatten(0, -2), dim=0, correction=0)
        self.mean.copy_(mean)
        # A feature that hardly varied here must not explode on a new patient.
        self.scale.copy_(1 / spread.clamp(min=max(0.05 * float(spread.median()), 1e-4)))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale


class TemporalHead(nn.Module):
    """B x T x width to each feature's mean and spread, and what changes from frame to frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(width, _MOTION_WIDTH)
        self.motion = nn.Conv1d(_MOTION_WIDTH, _MOTION_WIDTH, kernel_size=3, padding=1)

    def forward(self, frames: Tensor) -> Tensor:
        mean = frames.mean(dim=1, keepdim=True)
        change = frames - mean
        spread = (change.square().mean(dim=1) + 1e-6).sqrt()
        motion = functional.gelu(self.motion(self.reduce(change).transpose(1, 2))).mean(dim=2)
        return torch.cat([mean[:, 0], spread, motion], dim=1)


class UnitLength(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return functional.normalize(features, dim=1)


def _neck(shape: Sequence[int], settings: ModelSettings) -> tuple[nn.Module, int]:
    neck, width = nn.Sequential(), shape[-1]
    if len(shape) == 2:
        neck.append(TemporalHead(width))
        width = 2 * width + _MOTION_WIDTH
    if settings.fusion == "project":
        neck.extend([nn.Linear(width, settings.width), UnitLength()])
        width = settings.width
    return neck, width


def _head(width: int, classes: int, settings: ModelSettings) -> nn.Module:
    head = nn.Sequential()
    if settings.head == "mlp":
        head.extend([nn.Linear(width, settings.hidden), nn.GELU()])
        width = settings.hidden
    last = nn.Linear(width, 1 if classes == 2 else classes)
    # From zero, a short training run learns the data's direction rather than undoing noise.
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return head.extend([nn.Dropout(settings.dropout), last])
