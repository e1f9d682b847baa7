"""Paths on a local disk or in a bucket, and writes that never leave half a file."""

import hashlib
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from upath import UPath

from plica.errors import ClusterError, InputError

Location = str | os.PathLike[str] | UPath


def locate(location: Location) -> UPath:
    """An absolute path or URL, which means the same in every process."""
    try:
        path = UPath(location)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise InputError(
            f"cannot open {location}: {error}. For s3://, install plica with its extra: plica[s3]."
        ) from None
    return UPath(Path(path.path).expanduser().resolve()) if is_local(path) else path


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file")


def refuse_job_folder(out: UPath) -> None:
    """A submitted job runs in a copy of the working folder, which Ray later deletes."""
    if is_local(out) and {"runtime_resources", "working_dir_files"} <= set(out.parts):
        raise ClusterError(
            "--out lies in the job's temporary folder, so the results would be lost. Give an "
            f"absolute path that every node sees, or a bucket: --out /mnt/shared/{out.name}"
        )


def write_atomically(path: UPath, content: bytes) -> None:
    if not is_local(path):
        path.write_bytes(content)  # an object appears whole or not at all
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(path.path).with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path.path)
    finally:
        draft.unlink(missing_ok=True)


def read_whole(path: UPath) -> bytes:
    """In one request: opening an object in a bucket fails if it is rewritten meanwhile."""
    content: bytes = path.fs.cat_file(path.path)
    return content


def write_json(path: UPath, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=1, ensure_ascii=False).encode())


def remove_tree(path: UPath) -> None:
    path.fs.invalidate_cache()
    with suppress(FileNotFoundError):
        path.fs.rm(path.path, recursive=True)


def digest(*parts: Any) -> str:
    """A short key for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_home() -> Path:
    """This machine's cache folder."""
    if chosen := os.environ.get("PLICA_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plica"
