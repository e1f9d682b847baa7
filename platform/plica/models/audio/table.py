"""Backbones for voice."""

from plica.models.backbone import Backbone
from plica.models.image.table import FROM_SCRATCH

_EFFICIENTAT = "plica.models.audio.efficientat:efficientat"
_RELEASE = "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1"


def _from_scratch(width: float) -> Backbone:
    return Backbone(_EFFICIENTAT, {"width": width}, FROM_SCRATCH | {"rate": 32000})


def _from_audioset(width: float, file: str) -> Backbone:
    options = {"width": width, "mel": "checkpoint", "published": f"{_RELEASE}/{file}"}
    return Backbone(_EFFICIENTAT, options | {"norm_momentum": 0.01}, {"rate": 32000})


def _random_speech(family: str) -> Backbone:
    return Backbone("plica.models.audio.speech:random_tiny", {"family": family}, FROM_SCRATCH)


FROM_HUB = Backbone("plica.models.audio.hub:from_hub")
BUILT_IN: dict[str, Backbone] = {
    "mn1.0": _from_scratch(1.0),
    "mn3.0": _from_scratch(3.0),
    "mn4.0": _from_scratch(4.0),
    "mn04_as": _from_audioset(0.4, "mn04_as_mAP_432.pt"),
    "mn10_as": _from_audioset(1.0, "mn10_as_mAP_471.pt"),
    "mn30_as": _from_audioset(3.0, "mn30_as_mAP_482.pt"),
    "mn40_as": _from_audioset(4.0, "mn40_as_mAP_484.pt"),
    "acoustic": Backbone("plica.models.audio.acoustic:acoustic", defaults={"adapt": "frozen"}),
    "mn_tiny": Backbone("plica.models.audio.efficientat:mn_tiny", defaults=FROM_SCRATCH),
    "wav2vec2_tiny": _random_speech("wav2vec2"),
    "whisper_random_tiny": _random_speech("whisper"),
    "ast_tiny": _random_speech("audio-spectrogram-transformer"),
}
