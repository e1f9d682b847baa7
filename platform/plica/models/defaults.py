"""Complete a trial's settings from the table of backbones. It imports no torch."""

from pathlib import Path
from typing import Any

from upath import UPath

from plica.errors import StudyError, suggest
from plica.models.own import anchored, is_own, own_source
from plica.models.table import BUILT_IN, find_backbone
from plica.storage import is_local
from plica.study.inputs import Input
from plica.study.settings import Settings


def complete(settings: Settings, study_path: UPath) -> Settings:
    """Drawn settings, ready to train with."""
    return _with_local_weights(with_backbone_defaults(settings), study_path)


def with_backbone_defaults(settings: Settings) -> Settings:
    inputs = {}
    for name, spec in settings.inputs.items():
        unset = find_backbone(spec).defaults.items()
        update = {key: value for key, value in unset if key not in spec.model_fields_set}
        inputs[name] = spec.model_copy(update=update)
    for name, (_, *joined) in settings.encoded.items():
        wanted = find_backbone(inputs[name]).joined_by
        if [inputs[other].kind for other in joined] != ([wanted] if wanted else []):
            needs = f"one {wanted} input" if wanted else "no other input"
            raise StudyError(f"inputs.{name}: {inputs[name].backbone} takes {needs} by `joins`")
    training = settings.training
    if training.frozen_epochs and all(inputs[name].adapt == "frozen" for name in settings.encoded):
        training = training.model_copy(update={"epochs": training.frozen_epochs})
    return settings.model_copy(update={"inputs": inputs, "training": training})


def _with_local_weights(settings: Settings, study_path: UPath) -> Settings:
    """Make folders and files that lie beside the study absolute."""
    inputs = {}
    for name, spec in settings.inputs.items():
        found = local_weights(spec, study_path)
        update: dict[str, Any] = {key: str(path) for key, path in found.items()}
        if "start_from" in update:
            update["options"] = spec.options | {"start_from": update.pop("start_from")}
        if is_own(spec.backbone):
            update["backbone"] = anchored(spec.backbone, _folder(study_path))
        names = _built_in_names(spec)
        if "backbone" not in update and "/" not in spec.backbone and spec.backbone not in names:
            raise StudyError(
                f"inputs.{name}.backbone: {spec.backbone!r} is no built-in name, folder or hub id "
                f"(owner/model). {suggest(spec.backbone, names)}"
            )
        inputs[name] = spec.model_copy(update=update)
    return settings.model_copy(update={"inputs": inputs})


def local_weights(spec: Input, study_path: UPath) -> dict[str, Path]:
    """Those of `backbone`, `weights` and `start_from` that name something on this machine."""
    folder = _folder(study_path)
    named = {"weights": spec.weights, "start_from": str(spec.options.get("start_from") or "")}
    if is_own(spec.backbone):
        named["backbone"] = str(own_source(spec.backbone, folder))
    elif spec.backbone not in _built_in_names(spec):
        named["backbone"] = spec.backbone
    paths = {key: folder / Path(value).expanduser() for key, value in named.items() if value}
    return {key: path.resolve() for key, path in paths.items() if path.exists()}


def _folder(study_path: UPath) -> Path:
    return Path(study_path.parent.path) if is_local(study_path) else Path("/")


def _built_in_names(spec: Input) -> list[str]:
    per_frame = BUILT_IN["image"] if spec.kind == "video" else {}
    return [*BUILT_IN[spec.kind], *per_frame]
