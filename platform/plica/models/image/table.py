"""Backbones for stills."""

from plica.models.backbone import Backbone

FROM_SCRATCH = {"pretrained": False, "adapt": "full"}
"""The defaults of a backbone for which no weights are published."""

TINY_TRANSFORMER = {
    "image_size": 32,
    "patch_size": 8,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.1,
}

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
