"""BLIP-2's image encoder and Q-Former, without its language model."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import Blip2VisionModelWithProjection

from plica.models.encoder import Encoder
from plica.models.image.pixels import PixelEncoder
from plica.models.vision_language.parts import CLIP_COLOURS, TINY_VIT, configure, patch_grid
from plica.models.weights import load_pretrained, weights_source
from plica.study.inputs import ImageInput

TINY = {
    "vision_config": TINY_VIT,
    "qformer_config": {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "initializer_range": 0.1,
    },
    "num_query_tokens": 4,
}


class _WithoutProjection(Blip2VisionModelWithProjection):
    """Checkpoints for generation have no projection, so it would stay random."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        del self.vision_projection


class Blip2(PixelEncoder):
    """Features are the mean of the Q-Former's queries."""

    lora_targets = ("qkv", "query", "value")

    def __init__(self, spec: ImageInput, model: Any) -> None:
        super().__init__((3, *spec.shape), CLIP_COLOURS)
        self.model = model

    def trunk(self, *tensors: Tensor) -> Tensor:
        model = self.model
        seen = model.vision_model(*tensors, interpolate_pos_encoding=True).last_hidden_state
        queries = model.query_tokens.expand(seen.shape[0], -1, -1)
        return model.qformer(queries, encoder_hidden_states=seen).last_hidden_state.mean(1)

    def blocks(self) -> list[nn.Module]:
        return [*self.model.vision_model.encoder.layers, *self.model.qformer.encoder.layer]

    def save_assets(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)

    def heat_layer(self) -> nn.Module:
        return self.model.vision_model.encoder.layers[-1]

    def as_grid(self, activation: Tensor) -> Tensor:
        return patch_grid(activation, self.shape, self.model.config.vision_config.patch_size)


def blip2(spec: ImageInput, assets: Path | None, published: str = "") -> Encoder:
    config = configure(_WithoutProjection, published, TINY, spec, assets)
    config.qformer_config.use_qformer_text_input = False  # no text reaches those layers
    # From scratch, the library's weights of 1e-10 and queries of zero cannot learn.
    config.vision_config.initializer_range = 0.02
    model = load_pretrained(_WithoutProjection, published, spec, assets, config)
    if not weights_source(spec, assets, published):
        nn.init.normal_(model.query_tokens, std=0.02)
    return Blip2(spec, model)
