"""Any transformers text model, by hub id or folder, and tiny random ones."""

from pathlib import Path
from typing import Any

import torch
from transformers import MODEL_MAPPING, AutoConfig, AutoModel

from plica.errors import StudyError
from plica.models.text.reader import Pooling, TextEncoder
from plica.models.text.tokens import BYTE_VOCABULARY, Tokens
from plica.models.weights import load_config, load_pretrained, repository, without_pooler
from plica.study.inputs import TextInput

LARGE = 1_000_000_000
"""Above this many parameters, 16-bit weights that will not train stay in 16 bits."""

TINY = BYTE_VOCABULARY | {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 512,
}


def from_hub(spec: TextInput, assets: Path | None, pooling: Pooling = "mean") -> TextEncoder:
    home = repository(spec.backbone, spec, assets)
    config = load_config(AutoModel, home)
    cls = MODEL_MAPPING.get(type(config), None)
    if cls is None or cls.main_input_name != "input_ids" or hasattr(config, "vision_config"):
        raise StudyError(
            f"{spec.backbone!r} is a {config.model_type}, which is no backbone for text alone. "
            "Name a language model, or clip, blip or align with this one under `weights`."
        )
    model = _load(spec.backbone, config, spec, assets)
    return TextEncoder(model, Tokens.load(home, assets, token_limit(model, spec)), pooling)


def random_tiny(
    spec: TextInput, assets: Path | None, family: str, pooling: Pooling = "mean"
) -> TextEncoder:
    model = _load("", AutoConfig.for_model(family, **TINY), spec, assets)
    return TextEncoder(model, Tokens.of_bytes(token_limit(model, spec)), pooling)


def token_limit(model: Any, spec: TextInput) -> int:
    positions = getattr(model.config, "max_position_embeddings", None) or spec.max_tokens
    # RoBERTa and its kin count positions from after the padding index.
    skipped = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    return min(spec.max_tokens, positions if skipped is None else positions - skipped - 1)


def _load(name: str, config: Any, spec: TextInput, assets: Path | None) -> Any:
    cls = MODEL_MAPPING[type(config)]
    config.use_cache = False
    dtype = _precision(cls, config, spec)
    return load_pretrained(cls, name, spec, assets, config, dtype=dtype, **without_pooler(cls))


def _precision(cls: Any, config: Any, spec: TextInput) -> torch.dtype:
    if spec.adapt == "full" or config.dtype not in (torch.float16, torch.bfloat16):
        return torch.float32
    with torch.device("meta"):
        return config.dtype if cls(config).num_parameters() > LARGE else torch.float32
