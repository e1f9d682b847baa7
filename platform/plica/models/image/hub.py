"""Any timm or transformers image model, by hub id or folder."""

from pathlib import Path

from plica.models.image.library import LibraryEncoder
from plica.models.weights import read_config, repository
from plica.study.inputs import PictureInput


def from_hub(spec: PictureInput, assets: Path | None) -> LibraryEncoder:
    # Each library takes seconds to import, so only the one that is needed is.
    if "architecture" in read_config(repository(spec.backbone, spec, assets)):
        from plica.models.image.from_timm import from_timm

        return from_timm(spec, assets)

    from plica.models.image.from_transformers import from_transformers

    return from_transformers(spec, assets)
