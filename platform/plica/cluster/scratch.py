"""Where Tune and Train keep their own files. Every node must see it."""

from typing import Any

from pyarrow.fs import FSSpecHandler, PyFileSystem
from upath import UPath

from plica.storage import is_local


def ray_storage(folder: UPath) -> dict[str, Any]:
    """Arguments for a `RunConfig`, which reach a bucket with the same settings as plica does."""
    bucket = None if is_local(folder) else PyFileSystem(FSSpecHandler(folder.fs))
    return {"storage_path": folder.path, "storage_filesystem": bucket}
