"""Low-rank adaptation of an encoder, and folding it back into plain weights."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from plica.errors import StudyError, suggest
from plica.models.encoder import Encoder
from plica.study.inputs import Input

# Exact classes: a subclass may transform its weight, and then the update would not merge.
_ADAPTABLE = {"Linear", "Conv1D", "Conv1d", "Conv2d", "Conv3d"}


def add_lora(encoder: Encoder, spec: Input) -> None:
    """Leave only the low-rank updates and the encoder's `new_parameters` to train."""
    names = _layers_to_adapt(encoder, spec)

    from peft import LoraConfig, inject_adapter_in_model  # takes seconds

    config = LoraConfig(
        r=spec.lora.rank,
        lora_alpha=spec.lora.alpha,
        lora_dropout=spec.lora.dropout,
        target_modules="|".join(map(re.escape, names)),
    )
    inject_adapter_in_model(config, encoder)
    for name, parameter in encoder.named_parameters():
        parameter.requires_grad_(".lora_" in name or is_new(encoder, name))
        if ".lora_" in name:  # on a 16-bit base, small steps would be rounded away
            parameter.data = parameter.data.float()
    layer: Any
    for layer in map(encoder.get_submodule, names):
        # peft would copy each bf16 input to 32 bits, for autocast to copy it back.
        layer.cast_input_dtype_enabled = layer.base_layer.weight.dtype != torch.float32


@torch.no_grad()
def merged_state(encoder: nn.Module) -> dict[str, Tensor]:
    """The state under the plain architecture's keys. The encoder is left as it is."""
    state = {
        key.replace(".base_layer.", "."): tensor
        for key, tensor in encoder.state_dict().items()
        if ".lora_" not in key
    }
    layer: Any
    for name, layer in encoder.named_modules():
        if hasattr(layer, "lora_A"):
            weight = state[f"{name}.weight"]
            state[f"{name}.weight"] = (weight + layer.get_delta_weight("default")).to(weight.dtype)
    return {key: tensor.contiguous() for key, tensor in state.items()}


def is_new(encoder: Encoder, parameter_name: str) -> bool:
    return any(part in parameter_name for part in encoder.new_parameters)


def is_adaptable(layer: nn.Module) -> bool:
    """Whether an update to this layer can be merged into its weight."""
    return type(layer).__name__ in _ADAPTABLE and getattr(layer, "groups", 1) == 1


def _layers_to_adapt(encoder: Encoder, spec: Input) -> list[str]:
    if not encoder.lora_targets:
        raise StudyError(f"Backbone {spec.backbone!r} offers no LoRA. Set adapt to frozen or full.")
    layers = {
        name: layer
        for name, layer in encoder.named_modules()
        if is_adaptable(layer) and not is_new(encoder, f"{name}.weight")
    }
    where = repr(spec.backbone)
    if last := spec.lora.last_blocks:
        inside = {module for block in encoder.blocks()[-last:] for module in block.modules()}
        layers = {name: layer for name, layer in layers.items() if layer in inside}
        where = f"the last {last} blocks of {where}"
    if not layers:
        raise StudyError(f"LoRA finds no layer to adapt in {where}. Remove lora.last_blocks.")

    def ending_in(*targets: str) -> list[str]:
        endings = tuple(f".{target}" for target in targets)
        return [name for name in layers if f".{name}".endswith(endings)]

    known = sorted({re.sub(r".*\.(?=\D)", "", name) for name in layers})
    for target in spec.lora.targets or ():
        if not ending_in(target):
            raise StudyError(
                f"lora.targets: no linear layer or ungrouped convolution in {where} "
                f"ends in {target!r}. {suggest(target, known)}"
            )
    if names := ending_in(*(spec.lora.targets or encoder.lora_targets)):
        return names
    raise StudyError(
        f"LoRA's usual targets match nothing in {where}. "
        f"Set lora.targets to some of: {', '.join(known)}."
    )
