"""The bundle: one trained model as safetensors and JSON, with all that it needs to run offline."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError
from upath import UPath

from plica.errors import InputError
from plica.stats.decoder import Decoder
from plica.storage import (
    Location,
    cache_home,
    digest,
    file_digest,
    is_local,
    locate,
    read_whole,
    remove_tree,
    write_json,
)
from plica.study.schema import Data
from plica.study.section import Name
from plica.study.settings import Settings

FORMAT = 1
RECORD = "bundle.json"
WEIGHTS = "weights.safetensors"
CARD = "card.json"


class BundleRecord(BaseModel):
    format: int = FORMAT
    name: Name
    version: str = ""
    """A digest of the weights, the settings and the decoder."""
    origin: str
    """A key of the data, settings and seed that trained it."""
    settings: Settings
    classes: dict[str, list[str]]
    label_columns: dict[str, str]
    data: Data
    """How the study read its manifest, so that another one is read the same way."""
    feature_shapes: list[list[int]]
    decoder: Decoder
    synthetic: bool
    files: dict[str, int] = {}
    """The size of each file that the model needs."""


class Bundle:
    def __init__(self, location: Location) -> None:
        self.path = locate(location)

    def exists(self) -> bool:
        return (self.path / RECORD).exists()

    def read(self) -> BundleRecord:
        if not self.exists():
            inside = self.path / "winner"
            hint = f" Did you mean {inside}?" if (inside / RECORD).exists() else ""
            raise InputError(f"{self.path} is not a bundle: it has no {RECORD}.{hint}")
        try:
            stored = json.loads(read_whole(self.path / RECORD))
            if stored["format"] > FORMAT:
                raise InputError(f"{self.path} was written by a newer plica. Upgrade to open it.")
            return BundleRecord.model_validate(stored)
        except (ValueError, KeyError, TypeError, ValidationError):
            raise InputError(f"{self.path / RECORD} is damaged. Copy the bundle again.") from None

    def write(self, record: BundleRecord, fill: Callable[[Path], None]) -> BundleRecord:
        """`fill` writes the model's files into an empty folder."""
        with tempfile.TemporaryDirectory() as draft:
            fill(Path(draft))
            files = sorted(file for file in Path(draft).rglob("*") if file.is_file())
            content = file_digest(Path(draft) / WEIGHTS)
            behaviour = record.model_dump(mode="json", include={"settings", "classes", "decoder"})
            sizes = {file.relative_to(draft).as_posix(): file.stat().st_size for file in files}
            update = {"version": digest(content, behaviour)[:12], "files": sizes}
            record = record.model_copy(update=update)
            self._replace_with(UPath(draft), record)
        return record

    def copy_to(self, location: Location) -> "Bundle":
        copy = Bundle(location)
        copy._replace_with(self.path, self.read())
        if card := self.read_card():
            copy.write_card(card)
        return copy

    def remove(self) -> None:
        (self.path / RECORD).unlink(missing_ok=True)
        remove_tree(self.path)

    def on_this_machine(self) -> Path:
        """A folder with the bundle's files, checked to be whole."""
        record, local = self.read(), self
        if not is_local(self.path):
            local = Bundle(cache_home() / "bundles" / record.version)
            with FileLock(f"{local.path.path}.lock"):
                if not local.exists():
                    self.copy_to(local.path)
        folder = Path(local.path.path)
        for name, size in record.files.items():
            if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                raise InputError(f"{self.path / name} is missing or cut short. Copy it again.")
        return folder

    def read_card(self) -> dict[str, Any]:
        """What the model is and how it scored: aggregates only."""
        path = self.path / CARD
        return json.loads(read_whole(path)) if path.exists() else {}

    def write_card(self, card: dict[str, Any]) -> None:
        write_json(self.path / CARD, card)

    def _replace_with(self, source: UPath, record: BundleRecord) -> None:
        """The record goes first and comes last: a folder that has one is whole."""
        self.remove()
        for name in record.files:
            if ".." in Path(name).parts or Path(name).is_absolute():
                raise InputError(f"{source / RECORD} names a file outside the bundle")
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            with (source / name).open("rb") as given, (self.path / name).open("wb") as copy:
                shutil.copyfileobj(given, copy, 2**24)
        write_json(self.path / RECORD, record.model_dump(mode="json"))
