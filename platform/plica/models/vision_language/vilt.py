"""ViLT: one transformer that reads a picture's patches and a report's words together."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import ViltModel

from plica.errors import StudyError
from plica.models.encoder import Encoder
from plica.models.image.pixels import PixelEncoder
from plica.models.text.hub import TINY
from plica.models.text.tokens import Tokens
from plica.models.vision_language.parts import MINUS_ONE_TO_ONE, TINY_VIT, configure, patch_grid
from plica.models.weights import load_pretrained, repository
from plica.study.inputs import ImageInput


class Vilt(PixelEncoder):
    """Features are the first token beside the mean word and the mean patch."""

    lora_targets = ("query", "value")

    def __init__(self, spec: ImageInput, model: Any, tokens: Tokens) -> None:
        super().__init__((3, *spec.shape), MINUS_ONE_TO_ONE)
        self.model = model
        self._tokens = tokens

    def prepare(self, *batches: Any) -> tuple[Tensor, ...]:
        if len(batches) != 2:
            raise StudyError("ViLT reads a picture and a report. Give one text input `joins`.")
        pictures, texts = batches
        return pictures, *self._tokens.batch(texts)

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return *super().front(tensors[0]), *tensors[1:]

    def trunk(self, *tensors: Tensor) -> Tensor:
        pixels, ids, mask = tensors
        patches = self._embed(pixels)
        seen = mask.new_ones(patches.shape[:2])
        states = self.model(ids, mask, image_embeds=patches, pixel_mask=seen).last_hidden_state
        words, places = states[:, : ids.shape[1]], states[:, ids.shape[1] + 1 :]
        mean_word = (words * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return torch.cat([words[:, 0], mean_word, places.mean(1)], dim=1)

    def _embed(self, pixels: Tensor) -> Tensor:
        """B x 3 x H x W -> B x (1 + patches) x C, in order: the library's own shuffles them."""
        parts, config = self.model.embeddings, self.model.config
        grid = parts.patch_embeddings(pixels)
        side = config.image_size // config.patch_size
        places = parts.position_embeddings[:, 1:].transpose(1, 2).unflatten(2, (side, side))
        grid = grid + F.interpolate(places, grid.shape[2:], mode="bilinear", align_corners=True)
        first = (parts.cls_token + parts.position_embeddings[:, :1]).expand(grid.shape[0], -1, -1)
        return parts.dropout(torch.cat([first, grid.flatten(2).transpose(1, 2)], dim=1))

    def blocks(self) -> list[nn.Module]:
        return list(self.model.encoder.layer)

    def save_assets(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)
        self._tokens.save(folder)

    def heat_layer(self) -> nn.Module:
        return self.model.encoder.layer[-1].output

    def as_grid(self, activation: Tensor) -> Tensor:
        return patch_grid(activation, self.shape, self.model.config.patch_size)


def vilt(spec: ImageInput, assets: Path | None, published: str = "") -> Encoder:
    config = configure(ViltModel, published, TINY | TINY_VIT, spec, assets)
    model = load_pretrained(ViltModel, published, spec, assets, config, add_pooling_layer=False)
    limit = config.max_position_embeddings
    if not published:
        return Vilt(spec, model, Tokens.of_bytes(limit))
    return Vilt(spec, model, Tokens.load(repository(published, spec, assets), assets, limit))
