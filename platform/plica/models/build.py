"""From one input's settings to an encoder that is ready to train."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from torch.nn.modules.batchnorm import _BatchNorm

from plica.errors import StudyError, suggest
from plica.models.encoder import Encoder
from plica.models.lora import add_lora, is_new
from plica.models.own import blamed_on, is_own, own_builder
from plica.models.table import find_backbone
from plica.study.inputs import Input


def build_encoder(spec: Input, assets: Path | None = None) -> Encoder:
    """The encoder in evaluation mode, with `requires_grad` set as `spec.adapt` asks.

    With `assets` it is the plain architecture, for a bundle to fill with `merged_state`.
    """
    encoder = build_backbone(spec, assets)
    if assets is None and spec.adapt == "frozen":
        encoder.requires_grad_(False)
    elif assets is None and spec.adapt == "lora":
        add_lora(encoder, spec)
    return encoder.eval()


def build_backbone(spec: Input, assets: Path | None = None) -> Encoder:
    """The encoder as its row of the table builds it, whatever `spec.adapt` says."""
    row = find_backbone(spec)
    own = is_own(spec.backbone)
    with blamed_on(spec.backbone) if own else nullcontext():
        builder = own_builder(row.builder, assets) if own else resolve_name(row.builder)
        encoder = builder(spec, assets, **(row.options | _checked_options(spec, builder)))
    if not isinstance(encoder, Encoder):
        raise StudyError(f"Backbone {spec.backbone!r} must return a plica.Encoder.")
    return encoder


def set_training(encoder: Encoder, spec: Input) -> None:
    """Training mode, except for what `spec.adapt` keeps as it was pretrained."""
    encoder.train(spec.adapt != "frozen")
    if spec.adapt == "lora":
        for name, module in encoder.named_modules():
            if isinstance(module, _BatchNorm) and not is_new(encoder, f"{name}.weight"):
                module.eval()


def _checked_options(spec: Input, builder: Callable[..., Encoder]) -> dict[str, Any]:
    known = dict(list(inspect.signature(builder).parameters.items())[2:])
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in known.values())
    types = get_type_hints(builder, include_extras=True) if spec.options else {}
    options = {}
    for key, value in spec.options.items():
        if key not in known and not takes_any:
            mend = suggest(key, known) if known else "It takes no options."
            raise StudyError(f"Backbone {spec.backbone!r} has no option {key!r}. {mend}")
        try:
            options[key] = TypeAdapter(types.get(key, Any)).validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise StudyError(
                f"Option {key!r} of backbone {spec.backbone!r} is {value!r}. {reason}."
            ) from None
    return options
