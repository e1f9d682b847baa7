"""Wraps a transformers text model."""

from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from plica.models.encoder import Encoder
from plica.models.text.tokens import Tokens

Pooling = Literal["mean", "first", "last"]
_REPORTS_AT_ONCE = 8


class TextEncoder(Encoder):
    # The query and value projections, under the names that the families give them.
    lora_targets = (
        *("q_proj", "v_proj", "query", "value", "q_lin", "v_lin", "query_proj", "value_proj"),
        *("q", "v", "c_attn", "qkv_proj", "query_key_value", "Wqkv"),
    )

    def __init__(self, model: Any, tokens: Tokens, pooling: Pooling = "mean") -> None:
        super().__init__()
        self._config = model.config
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.pooling = pooling
        self._tokens = tokens

    def prepare(self, *batches: list[str]) -> tuple[Tensor, ...]:
        return self._tokens.batch(*batches)

    def trunk(self, *tensors: Tensor) -> Tensor:
        ids, mask = tensors
        if not (self.training and ids.is_cpu):
            return self._pooled(ids, mask)
        # Padding costs a CPU as much as words do, so reports of like length are read together.
        lengths, order = mask.sum(1).sort()
        groups = zip(order.split(_REPORTS_AT_ONCE), lengths.split(_REPORTS_AT_ONCE), strict=True)
        parts = [self._pooled(ids[at, : own[-1]], mask[at, : own[-1]]) for at, own in groups]
        return torch.cat(parts)[order.argsort()]

    def _pooled(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        lengths = mask.sum(1, keepdim=True)
        if self.pooling == "first":
            return states[:, 0]
        if self.pooling == "last":
            return torch.take_along_dim(states, lengths[..., None] - 1, dim=1)[:, 0]
        return states.masked_fill(mask[..., None] == 0, 0).sum(1) / lengths

    def tokens(self, text: str) -> list[tuple[int, int]]:
        """The span of characters of each token."""
        return self._tokens.spans(text)

    def blocks(self) -> list[nn.Module]:
        lists = (module for module in self.model.modules() if isinstance(module, nn.ModuleList))
        return list(max(lists, key=lambda layers: len(list(layers.parameters()))))

    def save_assets(self, folder: Path) -> None:
        self._config.save_pretrained(folder)
        self._tokens.save(folder)
