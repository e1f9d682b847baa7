"""EfficientAT: MobileNetV3 on a log-mel spectrogram (Schmid et al. 2023)."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torchvision.models import mobilenet_v3_large
from torchvision.ops import SqueezeExcitation

from plica.errors import StudyError
from plica.models.audio.mel import EfficientATMel, Mels, MelSettings
from plica.models.encoder import Encoder
from plica.models.lora import is_adaptable
from plica.models.weights import State, load_strictly, read_state, weights_source
from plica.study.inputs import AudioInput


class EfficientAT(Encoder):
    """Ends after the hidden layer of the paper's MLP head, which a linear head completes."""

    def __init__(self, mel: EfficientATMel, width: float, norm_momentum: float) -> None:
        super().__init__()
        network = mobilenet_v3_large(width_mult=width, num_classes=1)
        stem = nn.Conv2d(1, network.features[0].out_channels, 3, stride=2, padding=1, bias=False)
        nn.init.kaiming_normal_(stem.weight, mode="fan_out")
        network.features[0][0] = stem
        for module in network.modules():
            if isinstance(module, SqueezeExcitation):
                # torchvision's hard sigmoid would load the checkpoints and give wrong outputs.
                module.scale_activation = nn.Sigmoid()
            elif isinstance(module, nn.BatchNorm2d):
                module.momentum = norm_momentum
        self.mel = mel
        self.features = network.features
        self.classifier = network.classifier[:-1]
        self.lora_targets = tuple(
            name
            for name, layer in self.features[1:].named_modules(prefix="features")
            if is_adaptable(layer) and name.endswith(".0")
        )

    def front(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return (self.mel(*tensors)[:, None],)

    def trunk(self, *tensors: Tensor) -> Tensor:
        return self.classifier(self.features(*tensors).mean((2, 3)))

    def blocks(self) -> list[nn.Module]:
        return list(self.features[1:])

    def heat_layer(self) -> nn.Module:
        return self.features[-1]


def efficientat(
    spec: AudioInput,
    assets: Path | None,
    width: PositiveFloat = 1.0,
    mel: MelSettings = "paper",
    mels: Mels = 128,
    norm_momentum: Annotated[float, Field(gt=0, le=1)] = 0.1,
    published: str | None = None,
) -> Encoder:
    source = weights_source(spec, assets, published)
    if source and published and (spec.rate, mels) != (32000, 128):
        raise StudyError(
            f"Backbone {spec.backbone!r} was trained on 128 mels at 32000 Hz, not {mels} at "
            f"{spec.rate}. Remove `rate` and `options.mels`."
        )
    encoder = EfficientAT(EfficientATMel(spec.rate, mel, mels), width, norm_momentum)
    if source:
        load_strictly(encoder, _from_published_layout(read_state(source)), source)
    return encoder


def mn_tiny(spec: AudioInput, assets: Path | None) -> Encoder:
    """For tests and demos. Its batch statistics settle in a few steps."""
    encoder = efficientat(spec, assets, width=0.1, mels=64, norm_momentum=0.3)
    if not spec.weights:
        # From the published starting weights the signal fades to 1e-8 until the norms have trained.
        for layer in encoder.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
    return encoder


def _from_published_layout(state: State) -> State:
    """Its gates are linear layers where torchvision has 1x1 convolutions."""
    renamed = {}
    for key, tensor in state.items():
        if "conc_se_layers" in key and tensor.ndim == 2:
            tensor = tensor[..., None, None]
        key = key.replace("conc_se_layers.0.", "").replace("classifier.2.", "classifier.0.")
        if not key.startswith("classifier.5."):
            renamed[key] = tensor
    return renamed
