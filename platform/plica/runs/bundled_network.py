"""Write a network into a bundle, and build it again from one."""

from pathlib import Path

from safetensors.torch import load_file, save_file

from plica.models.build import build_encoder
from plica.models.encoder import Encoder
from plica.models.lora import merged_state
from plica.models.network import Network
from plica.models.own import save_own_file
from plica.models.readout import Readout
from plica.runs.bundle import WEIGHTS, BundleRecord
from plica.study.settings import Settings


def save_network(network: Network, settings: Settings, folder: Path) -> None:
    """LoRA is merged into the weights, so the bundle holds the plain architecture."""
    state = {f"readout.{key}": value for key, value in network.readout.state_dict().items()}
    for at, (name, encoder) in enumerate(zip(settings.encoded, network.encoders, strict=True)):
        assert isinstance(encoder, Encoder)
        state |= {f"encoders.{at}.{key}": value for key, value in merged_state(encoder).items()}
        _assets(folder, name).mkdir(parents=True)
        encoder.save_assets(_assets(folder, name))
        save_own_file(settings.inputs[name].backbone, _assets(folder, name))
    # Cloned, because safetensors refuses tied weights.
    save_file({k: v.cpu().contiguous().clone() for k, v in state.items()}, folder / WEIGHTS)


def load_network(record: BundleRecord, folder: Path) -> Network:
    settings = record.settings
    encoders = [build_encoder(settings.inputs[n], _assets(folder, n)) for n in settings.encoded]
    classes = {task: len(names) for task, names in record.classes.items()}
    network = Network(encoders, Readout(record.feature_shapes, settings.model, classes))
    network.load_state_dict(load_file(folder / WEIGHTS), assign=True)
    return network.eval().requires_grad_(False)


def _assets(folder: Path, name: str) -> Path:
    return folder / "encoders" / name
