"""Backbones for video."""

from typing import Any

from plica.models.backbone import Backbone
from plica.models.image import table as image

_PUBLISHED_CLIPS = {
    "c3d": (16, 112),
    "i3d": (8, 224),
    "slowfast": (32, 224),
    "timesformer": (8, 224),
    "uniformerv2": (8, 224),
    "tsm": (8, 224),
    "tpn": (8, 224),
    "x3d": (13, 160),
    "videomae": (16, 224),
}
_TINY: dict[str, Any] = image.FROM_SCRATCH | {"frames": 8, "size": 32}

FROM_HUB = Backbone("plica.models.video.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {
    **{
        name: Backbone(f"plica.models.video.{name}:{name}", defaults={"frames": t, "size": side})
        for name, (t, side) in _PUBLISHED_CLIPS.items()
    },
    **{
        f"{name}_tiny": Backbone(f"plica.models.video.{name}:{name}_tiny", defaults=_TINY)
        for name in _PUBLISHED_CLIPS
    },
    **{
        name: Backbone("plica.models.video.per_frame:per_frame", defaults=row.defaults)
        for name, row in image.BUILT_IN.items()
    },
}
