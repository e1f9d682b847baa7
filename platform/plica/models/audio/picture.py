"""A timm image model that looks at the log-mel spectrogram."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from plica.models.audio.mel import EfficientATMel, MelSettings
from plica.models.encoder import Encoder
from plica.models.image.from_timm import from_timm
from plica.models.image.pixels import PixelEncoder
from plica.study.inputs import AudioInput, PictureInput


class MelPicture(Encoder):
    def __init__(self, mel: EfficientATMel, viewer: PixelEncoder, stretch: bool) -> None:
        super().__init__()
        self.mel, self.viewer, self.stretch = mel, viewer, stretch
        self.lora_targets = viewer.lora_targets

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        mel = self.mel(*tensors)[:, None]
        return (
            F.interpolate(mel, self.viewer.shape[1:], mode="bilinear") if self.stretch else mel,
        )

    def trunk(self, *tensors: Tensor) -> Tensor:
        # The log-mel is near unit scale already, so the colour statistics are passed over.
        return self.viewer.trunk(tensors[0].expand(-1, 3, -1, -1))

    def blocks(self) -> list[nn.Module]:
        return self.viewer.blocks()

    def save_assets(self, folder: Path) -> None:
        self.viewer.save_assets(folder)

    def heat_layer(self) -> nn.Module | None:
        return self.viewer.heat_layer()

    def as_grid(self, activation: Tensor) -> Tensor:
        return self.viewer.as_grid(activation)


def timm_on_mel(
    spec: AudioInput, assets: Path | None, config: dict[str, Any], mel: MelSettings, mels: int
) -> Encoder:
    """A model that is tied to one size, as a ViT is, sees the spectrogram stretched to it."""
    front = EfficientATMel(spec.rate, mel, mels)
    trained = config.get("pretrained_cfg", config)
    stretch = trained.get("fixed_input_size", False)
    frames = round(spec.window * spec.rate / front.hop)
    size = tuple(trained["input_size"][1:]) if stretch else (mels, frames)
    as_picture = PictureInput.model_construct(**dict(spec), size=size)
    return MelPicture(front, from_timm(as_picture, assets), stretch)
