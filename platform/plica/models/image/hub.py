"""Any timm or transformers image model, by hub id or folder."""

from pathlib import Path

from pydantic import PositiveInt

from plica.errors import StudyError
from plica.models.image.library import LibraryEncoder
from plica.models.weights import read_config, repository
from plica.study.inputs import PictureInput


def from_hub(
    spec: PictureInput, assets: Path | None, stages: PositiveInt | None = None
) -> LibraryEncoder:
    # Each library takes seconds to import, so only the one that is needed is.
    if "architecture" in read_config(repository(spec.backbone, spec, assets)):
        from plica.models.image.from_timm import from_timm

        return from_timm(spec, assets, stages)
    if stages:
        raise StudyError(f"Backbone {spec.backbone!r} is not from timm. Remove options.stages.")

    from plica.models.image.from_transformers import from_transformers

    return from_transformers(spec, assets)
