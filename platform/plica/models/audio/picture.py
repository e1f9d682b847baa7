"""A timm image model that looks at the log-mel spectrogram."""

from pathlib import Path

from torch import Tensor, nn

from plica.models.audio.mel import EfficientATMel, MelSettings
from plica.models.encoder import Encoder
from plica.models.image.from_timm import from_timm
from plica.study.inputs import AudioInput, PictureInput


class MelPicture(Encoder):
    def __init__(self, mel: EfficientATMel, viewer: Encoder) -> None:
        super().__init__()
        self.mel, self.viewer = mel, viewer
        self.width, self.lora_targets = viewer.width, viewer.lora_targets

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return (self.mel(*tensors)[:, None],)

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


def timm_on_mel(spec: AudioInput, assets: Path | None, mel: MelSettings, mels: int) -> Encoder:
    front = EfficientATMel(spec.rate, mel, mels)
    frames = 1 + (round(spec.window * spec.rate) - 1) // front.hop
    as_picture = PictureInput.model_construct(**dict(spec), size=(mels, frames))
    return MelPicture(front, from_timm(as_picture, assets))
