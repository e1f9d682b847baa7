"""What every backbone looks like to the rest of plica."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn


class Encoder(nn.Module):
    """Turns a batch of one input, or of several, into features.

        batch -> prepare -> front -> trunk -> B x width, or B x T x width for a temporal head

    A batch of stills is B x 3 x H x W and one of video B x T x 3 x H x W, both in [0, 1]; voice is
    B x samples; text is a list of strings.
    """

    lora_targets: tuple[str, ...] = ()
    """Endings of the module names that LoRA adapts. Empty where LoRA makes no sense."""
    new_parameters: tuple[str, ...] = ()
    """Parts of the names of parameters that start untrained, and so train under LoRA too."""

    def prepare(self, *batches: Any) -> tuple[Tensor, ...]:
        """Work that torch cannot trace, such as tokenising. The result may be on any device."""
        return batches

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """Fixed steps, such as a mel spectrogram. Mixup happens after them."""
        return tensors

    def trunk(self, *tensors: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.trunk(*self.front(*tensors))

    def blocks(self) -> list[nn.Module]:
        """The repeated blocks from input to output, for LoRA on the last few."""
        return []

    def save_assets(self, folder: Path) -> None:
        """Write what the builder needs to rebuild this encoder offline, weights aside."""

    def heat_layer(self) -> nn.Module | None:
        """The last module whose output both has places and affects the features, for Grad-CAM."""
        return None

    def as_grid(self, activation: Tensor) -> Tensor:
        """That module's output for one example, or its gradient, as C x H x W or C x T x H x W."""
        return activation[0]
