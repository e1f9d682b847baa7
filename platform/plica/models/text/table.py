"""Backbones for text."""

from plica.models.backbone import Backbone
from plica.models.image.table import FROM_SCRATCH

FROM_HUB = Backbone("plica.models.text.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {
    "bert_tiny": Backbone("plica.models.text.hub:random_tiny", {"family": "bert"}, FROM_SCRATCH),
    "llama_tiny": Backbone("plica.models.text.hub:random_tiny", {"family": "llama"}, FROM_SCRATCH),
}
