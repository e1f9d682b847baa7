"""The whole model: inputs -> one encoder each -> readout."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from plica.models.cpu_kernels import cpu_kernels
from plica.models.encoder import Encoder
from plica.models.readout import Readout

Inputs = Sequence[Sequence[Tensor]]
"""For each encoder, the tensors that its `prepare` gave."""


class StoredFeatures(Encoder):
    """Stands in for a frozen encoder whose output comes from the cache."""

    def trunk(self, *tensors: Tensor) -> Tensor:
        return tensors[0]


class Network(nn.Module):
    def __init__(self, encoders: Sequence[Encoder], readout: Readout, bf16: bool = False) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.readout = readout
        self.bf16 = bf16

    def forward(self, inputs: Inputs, present: Tensor, mix: Tensor | None = None) -> list[Tensor]:
        """With `mix` (B shares), the inputs hold 2B examples: each is blended with its partner."""
        with ExitStack() as modes:
            if self.training and self.bf16:
                modes.enter_context(torch.autocast(present.device.type, torch.bfloat16))
                modes.enter_context(cpu_kernels(present.device))
            features = [
                _encode(encoder, tensors, mix).float()
                for encoder, tensors in zip(self.encoders, inputs, strict=True)
            ]
        return self.readout(features, present)


def _encode(encoder: nn.Module, tensors: Sequence[Tensor], mix: Tensor | None) -> Tensor:
    assert isinstance(encoder, Encoder)
    if mix is None:
        return encoder(*tensors)
    fronted = encoder.front(*tensors)
    if all(tensor.is_floating_point() for tensor in fronted):
        return encoder.trunk(*(_blend(tensor, mix) for tensor in fronted))
    return _blend(encoder.trunk(*fronted), mix)  # tokens cannot be blended, but their features can


def _blend(pairs: Tensor, mix: Tensor) -> Tensor:
    own, partner = pairs.chunk(2)
    return torch.lerp(partner, own, mix.to(pairs.dtype).view(-1, *[1] * (pairs.dim() - 1)))
