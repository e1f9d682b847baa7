"""Backbones from vision-language models, by kind of input. Each has a tiny random twin."""

from plica.models.backbone import Backbone
from plica.models.image.table import FROM_SCRATCH

_PUBLISHED = {
    "blip2": "Salesforce/blip2-itm-vit-g",
    "clip": "openai/clip-vit-base-patch32",
    "blip": "Salesforce/blip-itm-base-coco",
    "align": "kakaobrain/align-base",
    "vilt": "dandelin/vilt-b32-mlm",
}


def _rows(
    name: str, builder: str, size: int | None = None, joined_by: str | None = None
) -> dict[str, Backbone]:
    builder = f"plica.models.vision_language.{builder}"
    real, tiny = ({"size": size}, {"size": 32}) if size else ({}, {})
    return {
        name: Backbone(builder, {"published": _PUBLISHED[name]}, real, joined_by),
        f"{name}_tiny": Backbone(builder, {}, FROM_SCRATCH | tiny, joined_by),
    }


BUILT_IN: dict[str, dict[str, Backbone]] = {
    "image": {
        **_rows("blip2", "blip2:blip2", size=224),
        **_rows("clip", "towers:clip_image", size=224),
        **_rows("blip", "towers:blip_image", size=384),
        **_rows("align", "towers:align_image", size=289),
        **_rows("vilt", "vilt:vilt", size=384, joined_by="text"),
    },
    "text": {
        **_rows("clip", "towers:clip_text"),
        **_rows("blip", "towers:blip_text"),
        **_rows("align", "towers:align_text"),
    },
}
