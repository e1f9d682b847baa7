"""Backbones for video."""

from plica.models.backbone import Backbone

FROM_HUB = Backbone("plica.models.video.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {}
