"""A row of the table of backbones."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Backbone:
    builder: str
    """`module:function`, called as `function(spec, assets, **options)` to give an `Encoder`.

    `assets` is None when training. When a bundle is loaded it is the folder that the encoder's
    `save_assets` wrote: build the architecture alone, offline, and the bundle fills in the weights.
    """
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for the builder. The study's `options` override them."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """Input settings that this backbone implies where the study is silent, such as `frames`."""
    joined_by: str | None = None
    """The kind of a second input that it reads."""
