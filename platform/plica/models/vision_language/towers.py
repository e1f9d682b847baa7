"""The picture and text towers of CLIP, BLIP and ALIGN, each without its final projection."""

from pathlib import Path
from typing import Any

import transformers
from torch import nn

from plica.models.encoder import Encoder
from plica.models.image.from_transformers import TransformersEncoder
from plica.models.text.hub import TINY, token_limit
from plica.models.text.reader import Pooling, TextEncoder
from plica.models.text.tokens import Tokens
from plica.models.vision_language.parts import (
    CLIP_COLOURS,
    MINUS_ONE_TO_ONE,
    TINY_VIT,
    configure,
)
from plica.models.weights import load_part, load_pretrained, repository
from plica.study.inputs import ImageInput, TextInput

TINY_EFFICIENTNET = {
    "width_coefficient": 0.5,
    "depth_coefficient": 1.0,
    "in_channels": (32, 32, 48),
    "out_channels": (32, 48, 64),
    "kernel_sizes": (3, 3, 3),
    "strides": (1, 2, 2),
    "num_block_repeats": (1, 1, 1),
    "expand_ratios": (1, 2, 2),
    "initializer_range": 0.3,
}


def clip_image(spec: ImageInput, assets: Path | None, published: str = "") -> Encoder:
    cls = transformers.CLIPVisionModel
    config = configure(cls, published, TINY_VIT, spec, assets)
    model = load_pretrained(cls, published, spec, assets, config)
    return TransformersEncoder(spec, CLIP_COLOURS, model)


def blip_image(spec: ImageInput, assets: Path | None, published: str = "") -> Encoder:
    cls = transformers.BlipVisionModel
    config = configure(cls, published, TINY_VIT, spec, assets)
    config.initializer_range = 0.02  # its own, 1e-10, cannot learn from scratch
    model = load_part(cls, "vision_model", published, spec, assets, config)
    return TransformersEncoder(spec, CLIP_COLOURS, model)


def align_image(spec: ImageInput, assets: Path | None, published: str = "") -> Encoder:
    cls = transformers.AlignVisionModel
    config = configure(cls, published, TINY_EFFICIENTNET, spec, assets)
    # Its 0.99 is in Keras's sense. In torch's it would keep the last batch's statistics alone.
    config.batch_norm_momentum = 0.1
    model = load_part(cls, "vision_model", published, spec, assets, config)
    model.pooler = nn.AdaptiveAvgPool2d(1)  # the same mean, without a kernel wider than the map
    return TransformersEncoder(spec, MINUS_ONE_TO_ONE, model)


def clip_text(spec: TextInput, assets: Path | None, published: str = "") -> Encoder:
    cls = transformers.CLIPTextModel
    config = configure(cls, published, TINY, spec, assets)
    model = load_pretrained(cls, published, spec, assets, config)
    return _text_tower(model, "last", published, spec, assets)


def blip_text(spec: TextInput, assets: Path | None, published: str = "") -> Encoder:
    cls = transformers.BlipTextModel
    config = configure(cls, published, TINY, spec, assets)
    config.is_decoder = False  # leaves out the layers that attend to a picture
    prefix = "(text_encoder|text_model)"
    model = load_part(cls, prefix, published, spec, assets, config, add_pooling_layer=False)
    return _text_tower(model, "first", published, spec, assets)


def align_text(spec: TextInput, assets: Path | None, published: str = "") -> Encoder:
    cls = transformers.AlignTextModel
    config = configure(cls, published, TINY, spec, assets)
    model = load_part(cls, "text_model", published, spec, assets, config, add_pooling_layer=False)
    return _text_tower(model, "first", published, spec, assets)


def _text_tower(
    model: Any, summary: Pooling, published: str, spec: TextInput, assets: Path | None
) -> Encoder:
    """`summary` is the token that pretraining taught to stand for the whole text."""
    limit = token_limit(model, spec)
    if not published:
        return TextEncoder(model, Tokens.of_bytes(limit))
    tokens = Tokens.load(repository(published, spec, assets), assets, limit)
    return TextEncoder(model, tokens, summary)
