"""VideoMAE (Tong et al., 2022): a ViT whose patches each span two frames."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from transformers import VideoMAEConfig, VideoMAEModel

from plica.models.image.pixels import Statistics
from plica.models.image.table import TINY_TRANSFORMER
from plica.models.video.clips import (
    ClipEncoder,
    load_video_transformer,
    patch_grid,
    require_multiples,
    resized,
)
from plica.study.inputs import VideoInput

_PUBLISHED = "MCG-NJU/videomae-base-finetuned-kinetics"


class VideoMae(ClipEncoder):
    lora_targets = ("query", "value")

    def __init__(self, spec: VideoInput, model: Any, statistics: Statistics) -> None:
        super().__init__(spec, statistics)
        config, embeddings = model.config, model.embeddings
        require_multiples(spec, frames=config.tubelet_size)
        self.model, self.width = model, config.hidden_size
        self.grid = (spec.frames // config.tubelet_size, *patch_grid(spec, config.patch_size))
        # The fixed table counts patches row by row, so a table for another size would mislead.
        side = config.image_size // config.patch_size
        trained = (config.num_frames // config.tubelet_size, side, side)
        positions = resized(embeddings.position_embeddings, trained, self.grid)
        del embeddings.position_embeddings
        embeddings.register_buffer("position_embeddings", positions, persistent=False)
        embeddings.patch_embeddings.image_size = spec.shape

    def trunk(self, *tensors: Tensor) -> Tensor:
        return functional.layer_norm(self.model(*tensors).last_hidden_state.mean(1), (self.width,))

    def blocks(self) -> list[nn.Module]:
        return list(self.model.encoder.layer)

    def save_assets(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)

    def heat_layer(self) -> nn.Module:
        return self.blocks()[-2:][0]  # after the last block every token has the same gradient

    def as_grid(self, activation: Tensor) -> Tensor:
        return activation[0].T.unflatten(1, self.grid)


def videomae(spec: VideoInput, assets: Path | None) -> VideoMae:
    return load_videomae(spec, assets, _PUBLISHED, VideoMAEConfig())


def videomae_tiny(spec: VideoInput, assets: Path | None) -> VideoMae:
    return load_videomae(spec, assets, None, VideoMAEConfig(num_frames=8, **TINY_TRANSFORMER))


def load_videomae(
    spec: VideoInput, assets: Path | None, name: str | None, untrained: Any = None
) -> VideoMae:
    return VideoMae(spec, *load_video_transformer(VideoMAEModel, spec, assets, name, untrained))
