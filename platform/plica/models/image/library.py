"""Wraps a library's image model, whose blocks and layout are found by looking at it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from plica.errors import StudyError
from plica.models.image.pixels import PixelEncoder, Statistics
from plica.models.lora import is_adaptable
from plica.study.inputs import PictureInput

_ATTENTION = ("q_proj", "v_proj", "query", "value", "qkv")


class LibraryEncoder(PixelEncoder):
    """`leading_tokens` counts the class and register tokens that come before the patches."""

    def __init__(
        self, spec: PictureInput, statistics: Statistics, model: Any, leading_tokens: int
    ) -> None:
        super().__init__((3, *spec.shape), statistics)
        self.model = model
        self.leading_tokens = leading_tokens
        self.places = nn.Identity()  # the last activation passes through, for Grad-CAM
        self._block_names = _find_blocks(self)
        self.lora_targets = _find_lora_targets(self, self._block_names)
        probe = self.places.register_forward_hook(self._note_layout)
        try:
            with probe, torch.no_grad():
                self.eval().trunk(torch.zeros(1, *self.shape))
        except (RuntimeError, ValueError, AssertionError) as error:
            raise StudyError(
                f"Backbone {spec.backbone!r} cannot read pictures of size {list(spec.shape)}: "
                f"{error}. Set `size` to the one it was trained at."
            ) from error

    def _note_layout(self, _: nn.Module, __: Any, activation: Tensor) -> None:
        self.gives_tokens = activation.ndim == 3

    def pool_tokens(self, tokens: Tensor, summary: Tensor | None) -> Tensor:
        """B x N x C tokens to the model's summary beside the mean patch, each at unit scale."""
        parts = [tokens[:, self.leading_tokens :].mean(1)]
        if summary is not None:
            parts.insert(0, summary)
        return torch.cat([functional.layer_norm(part, part.shape[1:]) for part in parts], dim=1)

    def blocks(self) -> list[nn.Module]:
        return [self.get_submodule(name) for name in self._block_names]

    def heat_layer(self) -> nn.Module:
        # Patches that leave the last block no longer reach the class token.
        return self.blocks()[-2:][0] if self.leading_tokens else self.places

    def as_grid(self, activation: Tensor) -> Tensor:
        if activation.ndim == 4:
            return activation[0]
        patches = activation[0, self.leading_tokens :]
        count, aspect = len(patches), self.shape[1] / self.shape[2]
        divisors = (rows for rows in range(1, count + 1) if count % rows == 0)
        rows = min(divisors, key=lambda rows: abs(rows * rows / count - aspect))
        return patches.T.unflatten(1, (rows, -1))


def _find_blocks(model: nn.Module) -> list[str]:
    """The innermost numbered modules that hold several layers."""
    numbered = [
        name
        for name, module in model.named_modules()
        if name.rpartition(".")[2].isdigit()
        and sum(isinstance(layer, nn.Linear | nn.Conv2d) for layer in module.modules()) > 1
    ]
    return [name for name in numbered if not any(n.startswith(f"{name}.") for n in numbered)]


def _find_lora_targets(model: nn.Module, blocks: list[str]) -> tuple[str, ...]:
    """The attention projections, or in a network without them every layer of every block."""
    layers = [
        f"{path}.{name}"
        for block in blocks
        for path, parent in model.get_submodule(block).named_modules(prefix=block)
        for name, layer in parent.named_children()
        # Attention with a bias of its own reads qkv's weight directly, and would skip the update.
        if is_adaptable(layer) and (name != "qkv" or getattr(parent, "q_bias", None) is None)
    ]
    attention = [name for name in layers if name.rpartition(".")[2] in _ATTENTION]
    return tuple(attention or layers)
