"""Backbones for text."""

from plica.models.backbone import Backbone

FROM_HUB = Backbone("plica.models.text.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {}
