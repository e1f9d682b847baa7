"""Backbones for audio."""

from plica.models.backbone import Backbone

FROM_HUB = Backbone("plica.models.audio.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {}
