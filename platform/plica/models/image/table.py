"""Backbones for image."""

from plica.models.backbone import Backbone

FROM_HUB = Backbone("plica.models.image.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {}
