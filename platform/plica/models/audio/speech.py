"""Speech and sound encoders from transformers: the wav2vec2 family, Whisper and AST."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel

from plica.errors import StudyError
from plica.models.audio.mel import AstMel, WhisperMel
from plica.models.encoder import Encoder
from plica.models.weights import load_config, load_part, load_pretrained, model_file, repository
from plica.study.inputs import AudioInput

Settings = dict[str, Any]
"""A feature extractor's settings, as transformers saves them."""
_SETTINGS_FILE = "preprocessor_config.json"


class SpeechEncoder(Encoder):
    """Features are each channel's mean and standard deviation over time."""

    lora_targets: tuple[str, ...] = ("q_proj", "v_proj", "linear_q", "linear_v")

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__()
        self.model = model
        self.settings = settings
        self.places = nn.Identity()  # the last activation passes through, for Grad-CAM

    def hidden(self, heard: Tensor) -> Tensor:
        """The front end's output -> B x C x bands x time."""
        raise NotImplementedError

    def trunk(self, *tensors: Tensor) -> Tensor:
        steps = self.places(self.hidden(*tensors)).float().mean(2)
        spread = (steps.var(2, correction=0) + 1e-6).sqrt()
        return torch.cat([steps.mean(2), spread], dim=1)

    def blocks(self) -> list[nn.Module]:
        return list(self.model.layers)

    def heat_layer(self) -> nn.Module:
        return self.places

    def save_assets(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)
        (folder / _SETTINGS_FILE).write_text(json.dumps(self.settings))


class Wav2Vec2(SpeechEncoder):
    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(model, settings)
        # Or training would find the waveform's gradient, through frozen convolutions too.
        model.feature_extractor._requires_grad = False
        if model.config.model_type == "wavlm":
            # Its attention reads the projections' weights directly, and would skip an update.
            self.lora_targets = ("intermediate_dense", "output_dense")

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        (waves,) = tensors
        if not self.settings.get("do_normalize", True):
            return tensors
        spread = (waves.var(1, correction=0, keepdim=True) + 1e-7).sqrt()
        return ((waves - waves.mean(1, keepdim=True)) / spread,)

    def hidden(self, heard: Tensor) -> Tensor:
        return self.model(heard).last_hidden_state.transpose(1, 2)[:, :, None]

    def blocks(self) -> list[nn.Module]:
        return list(self.model.encoder.layers)


class Whisper(SpeechEncoder):
    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(model, settings)
        self.mel = WhisperMel(model.config.num_mel_bins)

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return (self.mel(*tensors),)

    def hidden(self, heard: Tensor) -> Tensor:
        # The library's own forward pass accepts nothing but 30 s.
        model = self.model
        steps = F.gelu(model.conv2(F.gelu(model.conv1(heard)))).transpose(1, 2)
        steps = steps + model.embed_positions.weight[: steps.shape[1]]
        for layer in model.layers:
            steps = layer(steps, None)
        return model.layer_norm(steps).transpose(1, 2)[:, :, None]


class Ast(SpeechEncoder):
    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(model, settings)
        scaled = settings.get("do_normalize", True)
        centre, spread = (settings["mean"], 2 * settings["std"]) if scaled else (0, 1)
        self.mel = AstMel(model.config.num_mel_bins, centre, spread)

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return (self.mel(*tensors),)

    def hidden(self, heard: Tensor) -> Tensor:
        # The library's own forward pass accepts one length. A shorter one takes the first places.
        parts = self.model.embeddings
        patches = parts.patch_embeddings.projection(heard[:, None]).permute(0, 2, 3, 1)
        batch, bands, time, _ = patches.shape
        places = parts.position_embeddings[:, 2:].unflatten(1, (bands, -1))[:, :, :time]
        leading = torch.cat([parts.cls_token, parts.distillation_token], dim=1)
        leading = (leading + parts.position_embeddings[:, :2]).expand(batch, -1, -1)
        tokens = parts.dropout(torch.cat([leading, (patches + places).flatten(1, 2)], dim=1))
        for layer in self.model.layers:
            tokens = layer(tokens, None)
        return self.model.layernorm(tokens)[:, 2:].transpose(1, 2).unflatten(2, (bands, time))


def from_transformers(spec: AudioInput, assets: Path | None, layer: int | None) -> Encoder:
    home = repository(spec.backbone, spec, assets)
    config = load_config(AutoModel, home)
    return _build(spec.backbone, config, _read_settings(home), spec, assets, layer)


def random_tiny(
    spec: AudioInput, assets: Path | None, family: str, layer: int | None = None
) -> Encoder:
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    particular: dict[str, Settings] = {
        "wav2vec2": {
            "conv_dim": (16, 16, 16),
            "conv_kernel": (32, 8, 8),
            "conv_stride": (16, 4, 5),
            "intermediate_size": 64,
            "num_conv_pos_embeddings": 16,
            "num_conv_pos_embedding_groups": 2,
        },
        "whisper": {"encoder_ffn_dim": 64, "init_std": 0.1},
        "audio-spectrogram-transformer": {"intermediate_size": 64, "num_mel_bins": 64},
    }
    config = AutoConfig.for_model(family, **sizes, **particular[family])
    return _build("", config, {"mean": -4.0, "std": 4.0}, spec, assets, layer)


def _build(
    name: str,
    config: Any,
    settings: Settings,
    spec: AudioInput,
    assets: Path | None,
    layer: int | None,
) -> Encoder:
    if spec.rate != (rate := settings.get("sampling_rate", 16000)):
        raise StudyError(
            f"Backbone {spec.backbone!r} hears {rate} Hz, not {spec.rate}. Set rate: {rate}."
        )
    if layer is not None:
        if not 1 <= layer <= config.num_hidden_layers:
            raise StudyError(
                f"Backbone {spec.backbone!r} has no layer {layer}. "
                f"Set options.layer between 1 and {config.num_hidden_layers}."
            )
        config.num_hidden_layers = layer

    if config.model_type == "whisper":
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        model = load_part(WhisperEncoder, r"(model\.)?encoder", name, spec, assets, config)
        model.embed_positions.requires_grad_(False)
        return Whisper(model, settings)
    if config.model_type == "audio-spectrogram-transformer":
        shortest, longest = (config.patch_size + 2) / 100, config.max_length / 100
        if not shortest <= spec.window <= longest:
            raise StudyError(
                f"Backbone {spec.backbone!r} cannot hear {spec.window} s at once. "
                f"Set `window` between {shortest} and {longest}."
            )
        return Ast(load_pretrained(AutoModel, name, spec, assets, config), settings)
    # Masks and dropped layers serve long transcripts, and leave parameters without a gradient.
    config.update({"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "layerdrop": 0.0})
    config.add_adapter = False
    return Wav2Vec2(load_pretrained(AutoModel, name, spec, assets, config), settings)


def _read_settings(name: str) -> Settings:
    if file := model_file(name, _SETTINGS_FILE):
        return json.loads(file.read_bytes())
    file = model_file(name, "processor_config.json")
    if file and (settings := json.loads(file.read_bytes()).get("feature_extractor")):
        return settings
    raise StudyError(f"{name!r} has no {_SETTINGS_FILE}. Save its feature extractor there too.")
