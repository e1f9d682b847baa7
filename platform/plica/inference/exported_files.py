"""What `plica export` writes: ONNX files, and a description of how to feed them."""

from typing import Any

import onnx
import torch
from upath import UPath

from plica.inference.export import export_model
from plica.inference.phone import phone_model, takes_a_waveform
from plica.inference.predictor import Predictor
from plica.storage import Location, locate, write_atomically, write_json

_PREPARATION = {"kind", "size", "crop", "grey", "frames", "mask", "max_tokens"}
_PREPARATION |= {"rate", "window", "trim_silence", "mp3_kbps", "split_stereo"}


def write_export(bundle: Location, out: Location) -> list[UPath]:
    """Nothing is written unless every model has given torch's answers."""
    predictor, folder = Predictor(bundle, torch.device("cpu")), locate(out)
    record = predictor.record
    models = {"model.onnx": export_model(predictor)}
    if takes_a_waveform(predictor):
        models["phone.onnx"] = phone_model(predictor, models["model.onnx"][0])
    files = {name: model.SerializeToString() for name, (model, _) in models.items()}
    for name in record.files:
        if name.endswith("/tokenizer.json"):
            content = (predictor.bundle.path / name).read_bytes()
            files[f"{name.split('/')[1]}.tokenizer.json"] = content
    for name, content in files.items():
        write_atomically(folder / name, content)
    description = {
        "model": predictor.identity,
        "classes": record.classes,
        "thresholds": record.decoder.thresholds,
        "inputs": {
            name: spec.model_dump(mode="json", include=_PREPARATION)
            for name, spec in record.settings.inputs.items()
        },
        "files": {
            name: {"inputs": _shapes(model), "largest_difference": difference}
            for name, (model, difference) in models.items()
        },
    }
    write_json(folder / "export.json", description)
    return [folder / name for name in [*files, "export.json"]]


def _shapes(model: onnx.ModelProto) -> dict[str, Any]:
    """None stands for an axis of any length."""
    return {
        given.name: [axis.dim_value or None for axis in given.type.tensor_type.shape.dim]
        for given in model.graph.input
    }
