"""Image models from transformers, and the vision towers of its image-text models."""

import inspect
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import MODEL_MAPPING, AutoModel

from plica.errors import StudyError
from plica.models.image.library import LibraryEncoder
from plica.models.image.pixels import CENTRED, Statistics, processor_statistics
from plica.models.image.table import TINY_TRANSFORMER
from plica.models.weights import (
    load_config,
    load_pretrained,
    load_strictly,
    read_state,
    repository,
    weights_source,
    without_pooler,
)
from plica.study.inputs import PictureInput

_LEADING_TOKENS = ("cls_token", "class_embedding", "distillation_token", "register_tokens")


class TransformersEncoder(LibraryEncoder):
    def __init__(self, spec: PictureInput, statistics: Statistics, model: Any) -> None:
        leading = 0
        for name, parameter in model.named_parameters():
            if name.endswith(_LEADING_TOKENS):
                leading += parameter.shape[:-1].numel()
            elif name.endswith("mask_token"):  # unused, and DDP would wait for its gradient
                parameter.requires_grad_(False)
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._arguments = {"interpolate_pos_encoding": True} if resizes else {}
        super().__init__(spec, statistics, model, leading)

    def trunk(self, *tensors: Tensor) -> Tensor:
        output = self.model(*tensors, **self._arguments)
        activation, summary = self.places(output.last_hidden_state), output.get("pooler_output")
        if activation.ndim == 4:
            return activation.mean((2, 3)) if summary is None else summary.flatten(1)
        if summary is None and self.leading_tokens:
            summary = activation[:, 0]
        return self.pool_tokens(activation, summary)

    def heat_layer(self) -> nn.Module:
        # A convolutional model pools for itself, before `places` sees its output.
        return super().heat_layer() if self.gives_tokens else self.blocks()[-1]

    def save_assets(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)


def from_transformers(spec: PictureInput, assets: Path | None) -> TransformersEncoder:
    home = repository(spec.backbone, spec, assets)
    config = load_config(AutoModel, home)
    config = getattr(config, "vision_config", config)
    cls = MODEL_MAPPING.get(type(config), None)
    if cls is None or cls.main_input_name != "pixel_values" or hasattr(config, "num_frames"):
        raise StudyError(
            f"{spec.backbone!r} is a {config.model_type}, which is no backbone for pictures. "
            "Name one such as facebook/dinov2-small."
        )
    model = load_pretrained(cls, spec.backbone, spec, assets, config, **without_pooler(cls))
    return TransformersEncoder(spec, processor_statistics(home), model)


def vit_tiny(spec: PictureInput, assets: Path | None) -> TransformersEncoder:
    from transformers import ViTConfig, ViTModel

    config = ViTConfig(**TINY_TRANSFORMER)
    encoder = TransformersEncoder(spec, CENTRED, ViTModel(config, add_pooling_layer=False))
    if source := weights_source(spec, assets):
        load_strictly(encoder, read_state(source), source)
    return encoder
