"""TimeSformer (Bertasius et al., 2021): attention over time, then over space, in every block."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import TimesformerConfig, TimesformerModel

from plica.errors import StudyError
from plica.models.image.pixels import Statistics
from plica.models.image.table import TINY_TRANSFORMER
from plica.models.video.clips import (
    ClipEncoder,
    frame_tokens_as_grid,
    image_source,
    image_transformer,
    load_video_transformer,
    patch_grid,
    renamed,
    resized,
    resized_positions,
)
from plica.models.weights import load_strictly, loads_weights
from plica.study.inputs import VideoInput

_PUBLISHED = "facebook/timesformer-base-finetuned-k400"
_SHARED_WITH_VIT = (*TINY_TRANSFORMER, "hidden_act", "layer_norm_eps", "qkv_bias")
_VIT_LAYOUT = {
    r"^layers\.": "encoder.layer.",
    r"o_proj": "output.dense",
    r"mlp\.fc1": "intermediate.dense",
    r"mlp\.fc2": "output.dense",
}


class Timesformer(ClipEncoder):
    lora_targets = ("qkv",)

    def __init__(self, spec: VideoInput, model: Any, statistics: Statistics) -> None:
        super().__init__(spec, statistics)
        config, embeddings = model.config, model.embeddings
        if config.attention_type != "divided_space_time":
            raise StudyError(
                f"{spec.weights or spec.backbone!r} has {config.attention_type} attention. "
                "Name a TimeSformer with divided_space_time attention."
            )
        self.model = model
        self.grid = patch_grid(spec, config.patch_size)
        positions = resized_positions(embeddings.position_embeddings.detach(), self.grid)
        times = resized(embeddings.time_embeddings.detach(), (config.num_frames,), (spec.frames,))
        embeddings.position_embeddings = nn.Parameter(positions)
        embeddings.time_embeddings = nn.Parameter(times)
        # The blocks fold tokens by these two numbers, and never check them.
        config.num_frames, config.image_size = spec.frames, spec.shape[1]

    def trunk(self, *tensors: Tensor) -> Tensor:
        return self.model(*tensors).last_hidden_state[:, 0]

    def blocks(self) -> list[nn.Module]:
        return list(self.model.encoder.layer)

    def save_assets(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)

    def heat_layer(self) -> nn.Module:
        return self.model.encoder.layer[-1].layernorm_before

    def as_grid(self, activation: Tensor) -> Tensor:
        return frame_tokens_as_grid(activation, self.grid)


def timesformer(
    spec: VideoInput, assets: Path | None, start_from: str | None = None
) -> Timesformer:
    if source := image_source(spec, assets, start_from):
        return _from_vit(spec, source)
    return load_timesformer(spec, assets, _PUBLISHED, TimesformerConfig())


def timesformer_tiny(spec: VideoInput, assets: Path | None) -> Timesformer:
    return load_timesformer(spec, assets, None, TimesformerConfig(**TINY_TRANSFORMER))


def load_timesformer(
    spec: VideoInput, assets: Path | None, name: str | None, untrained: Any = None
) -> Timesformer:
    model, statistics = load_video_transformer(TimesformerModel, spec, assets, name, untrained)
    if not loads_weights(spec, assets, spec.weights):
        # At zero, where transformers leaves them, a clip and its reverse look the same. They
        # start as large as a patch's embedding, or the order of frames takes long to learn.
        patch_scale = model.config.initializer_range * model.config.patch_size * 3**0.5
        nn.init.normal_(model.embeddings.time_embeddings, std=patch_scale)
    return Timesformer(spec, model, statistics)


def _from_vit(spec: VideoInput, source: str) -> Timesformer:
    """Temporal attention starts as a copy of the spatial one, behind a layer of zeros."""
    vit, statistics = image_transformer(spec, source, "vit")
    model = TimesformerModel(
        TimesformerConfig(**{key: getattr(vit.config, key) for key in _SHARED_WITH_VIT})
    )
    state = renamed(vit.state_dict(), _VIT_LAYOUT)
    for key in [key for key in state if "q_proj" in key]:
        parts = [state.pop(key.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        state[key.replace("q_proj", "attention.qkv")] = torch.cat(parts)
    state |= renamed(
        state,
        {r"(\d)\.attention\.": r"\1.temporal_attention.", "layernorm_before": "temporal_layernorm"},
    )
    new = ("temporal_dense", "time_embeddings")
    for key, own in model.state_dict().items():
        if any(part in key for part in new):
            state[key] = torch.zeros_like(own)
    load_strictly(model, state, source)
    encoder = Timesformer(spec, model, statistics)
    encoder.new_parameters = new
    return encoder
