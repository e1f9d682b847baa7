"""Backbones for stills."""

from plica.models.backbone import Backbone

FROM_SCRATCH = {"pretrained": False, "adapt": "full"}
"""The defaults of a backbone for which no weights are published."""

FROM_HUB = Backbone("plica.models.image.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {
    "compact_cnn": Backbone(
        "plica.models.image.cnn:compact_cnn", defaults=FROM_SCRATCH | {"size": (45, 46)}
    ),
    "cnn_tiny": Backbone("plica.models.image.cnn:cnn_tiny", defaults=FROM_SCRATCH | {"size": 32}),
    "vit_tiny": Backbone(
        "plica.models.image.from_transformers:vit_tiny", defaults=FROM_SCRATCH | {"size": 32}
    ),
}
