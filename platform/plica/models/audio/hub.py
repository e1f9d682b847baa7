"""Any speech encoder from transformers or image model from timm, by hub id or folder."""

from pathlib import Path

from plica.errors import StudyError
from plica.models.audio.mel import Mels, MelSettings
from plica.models.encoder import Encoder
from plica.models.weights import read_config, repository
from plica.study.inputs import AudioInput

_SPEECH_MODELS = (
    "whisper",
    "audio-spectrogram-transformer",
    "wav2vec2",
    "wav2vec2-conformer",
    "hubert",
    "wavlm",
    "data2vec-audio",
    "unispeech",
    "unispeech-sat",
)


def from_hub(
    spec: AudioInput,
    assets: Path | None,
    layer: int | None = None,
    mel: MelSettings = "checkpoint",
    mels: Mels = 128,
) -> Encoder:
    # Each library takes seconds to import, so only the one that is needed is.
    config = read_config(repository(spec.backbone, spec, assets))
    if "architecture" in config:
        from plica.models.audio.picture import timm_on_mel

        _refuse_options(spec, "layer")
        return timm_on_mel(spec, assets, config, mel, mels)
    if config.get("model_type") not in _SPEECH_MODELS:
        raise StudyError(
            f"{spec.backbone!r} is a {config.get('model_type')}, which is no backbone for voice. "
            f"Name a timm model, or one of these types: {', '.join(_SPEECH_MODELS)}."
        )

    from plica.models.audio.speech import from_transformers

    _refuse_options(spec, "mel", "mels")
    return from_transformers(spec, assets, layer)


def _refuse_options(spec: AudioInput, *keys: str) -> None:
    for key in keys:
        if spec.options.get(key) is not None:
            raise StudyError(f"Backbone {spec.backbone!r} has no option {key!r}. Remove it.")
