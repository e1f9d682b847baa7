"""The table of backbones. It imports no torch, so that a study is checked at once."""

from plica.models.audio import table as audio
from plica.models.backbone import Backbone
from plica.models.image import table as image
from plica.models.own import is_own
from plica.models.text import table as text
from plica.models.video import table as video
from plica.models.vision_language import table as vision_language
from plica.study.inputs import Input

_TABLES = {"image": image, "video": video, "audio": audio, "text": text}
BUILT_IN: dict[str, dict[str, Backbone]] = {
    kind: table.BUILT_IN | vision_language.BUILT_IN.get(kind, {}) for kind, table in _TABLES.items()
}


def find_backbone(spec: Input) -> Backbone:
    """The built-in row of that name, or the kind's row for any hub id or folder."""
    if is_own(spec.backbone):
        return Backbone(spec.backbone)
    return BUILT_IN[spec.kind].get(spec.backbone) or _TABLES[spec.kind].FROM_HUB
