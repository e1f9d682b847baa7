"""The same backbones as plica's side, under a linear head."""

from typing import Any

import torch
from benchmarks.workloads import PICTURES, SPEECH, TEXT, WINDOW
from torch import Tensor, nn


class Model(nn.Module):
    def __init__(self, kinds: list[str], adapt: str) -> None:
        super().__init__()
        self.adapt, self.encoders, width = adapt, nn.ModuleDict(), 0
        for kind in kinds:
            encoder, features, targets = _backbone(kind)
            if adapt != "full":
                encoder.requires_grad_(False)
            if adapt == "lora":
                from peft import LoraConfig, inject_adapter_in_model

                config = LoraConfig(r=8, lora_alpha=16, target_modules=targets)
                inject_adapter_in_model(config, encoder)
            self.encoders[kind], width = encoder, width + features
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(width, 2))

    def train(self, mode: bool = True) -> "Model":
        super().train(mode)
        self.encoders.train(mode and self.adapt == "full")
        return self

    def forward(self, batch: dict[str, Any]) -> Tensor:
        features = [_encode(kind, encoder, batch[kind]) for kind, encoder in self.encoders.items()]
        return self.head(torch.cat(features, dim=1))


def _backbone(kind: str) -> tuple[Any, int, list[str] | str]:
    """The encoder, the width of its features, and the layers for LoRA."""
    if kind in ("image", "video"):
        import timm

        model = timm.create_model(f"hf-hub:{PICTURES}", pretrained=True, num_classes=0)
        return model, 512, r"layer.*\.(conv\d|downsample\.0)"

    from transformers import AutoModel

    if kind == "text":
        return AutoModel.from_pretrained(TEXT, add_pooling_layer=False), 384, ["query", "value"]
    # Cut to the window, as plica does: padding to Whisper's 30 s would cost fifteen times more.
    encoder, steps = AutoModel.from_pretrained(SPEECH).encoder, 50 * WINDOW
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:steps])
    encoder.config.max_source_positions = steps
    return encoder, 768, ["q_proj", "v_proj"]


def _encode(kind: str, encoder: nn.Module, values: Any) -> Tensor:
    if kind == "image":
        return encoder(values)
    if kind == "video":
        return encoder(values.flatten(0, 1)).unflatten(0, values.shape[:2]).mean(1)
    if kind == "audio":
        return torch.cat(torch.std_mean(encoder(values).last_hidden_state, dim=1), dim=1)
    mask = values["attention_mask"][..., None]
    return (encoder(**values).last_hidden_state * mask).sum(1) / mask.sum(1)
