"""A release is a private copy of a bundle, with options. Ray keeps each app's last two."""

import contextlib
import os
import time
import uuid
from typing import Any

import ray
from pydantic import BaseModel
from ray.experimental import internal_kv
from upath import UPath

from plica.cluster import nodes
from plica.errors import InputError
from plica.models.own import require_trust
from plica.runs.bundle import Bundle
from plica.serving.options import Options
from plica.storage import is_local, locate

_NAMESPACE = b"plica-releases"
_ABANDONED_SECONDS = 3600
"""A younger copy that no app uses may belong to a deployment that is still under way."""


class Release(BaseModel):
    copy_path: str
    version: str
    options: Options
    token_digest: str | None
    runtime_env: dict[str, Any] = {}
    issued: float
    """Orders releases, so that a late replica of an old one does not pass for an update."""


class History(BaseModel):
    """The releases whose warm-up passed: the newest, and the last one with another model."""

    current: Release
    previous: Release | None = None

    @property
    def releases(self) -> list[Release]:
        return [self.current, *filter(None, [self.previous])]


def make_release(bundle: Bundle, options: Options, token_digest: str | None) -> Release:
    """Copy the bundle, so that a sweep may rewrite the original."""
    record, issued = bundle.read(), time.time()
    version = record.version
    require_trust(spec.backbone for spec in record.settings.inputs.values())
    bundle.on_this_machine()
    folder = _store(bundle, options) / ray._private.worker.global_worker.node.session_name
    folder.mkdir(parents=True, exist_ok=True)
    if nodes.has_several_machines():
        with nodes.marker_in(folder) as marker:
            nodes.check_visible([marker])
    _remove_abandoned(folder)
    copy = bundle.copy_to(folder / f"{int(issued)}-{uuid.uuid4().hex[:8]}")
    if not version == copy.read().version == bundle.read().version:
        copy.remove()
        raise InputError(f"{bundle.path} changed while it was copied. Deploy it again.")
    return Release(
        copy_path=str(copy.path),
        version=version,
        options=options,
        token_digest=token_digest,
        issued=issued,
    )


def read_history(name: str) -> History | None:
    stored = internal_kv._internal_kv_get(name, namespace=_NAMESPACE)
    return History.model_validate_json(stored) if stored else None


def write_history(name: str, history: History | None) -> None:
    if history is None:
        internal_kv._internal_kv_del(name, namespace=_NAMESPACE)
    else:
        internal_kv._internal_kv_put(name, history.model_dump_json(), namespace=_NAMESPACE)


def record_release(name: str, release: Release) -> None:
    known = read_history(name)
    if known is None:
        write_history(name, History(current=release))
    elif release.issued > known.current.issued:
        same_model = release.version == known.current.version
        previous = known.previous if same_model else known.current
        write_history(name, History(current=release, previous=previous))


def releases_in_use() -> list[Release]:
    names = internal_kv._internal_kv_list("", namespace=_NAMESPACE)
    histories = filter(None, (read_history(name.decode()) for name in names))
    return [release for history in histories for release in history.releases]


def discard(releases: list[Release]) -> None:
    """Delete the copies of those releases that no app runs or can roll back to."""
    used = {release.copy_path for release in releases_in_use()}
    for path in {release.copy_path for release in releases} - used:
        Bundle(path).remove()
        if is_local(folder := locate(path).parent):
            with contextlib.suppress(OSError):  # it holds other copies
                os.rmdir(folder.path)  # noqa: PTH106


def _store(bundle: Bundle, options: Options) -> UPath:
    if chosen := options.store or os.environ.get("PLICA_STORE"):
        return locate(chosen)
    if nodes.has_several_machines():
        return bundle.path.parent / ".deployed"
    # Not the cache, which users may clear.
    return locate(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "plica" / "deployed"


def _remove_abandoned(folder: UPath) -> None:
    used = {release.copy_path for release in releases_in_use()}
    for path in folder.glob("[0-9]*-*"):
        age = time.time() - int(path.name.partition("-")[0])
        if age > _ABANDONED_SECONDS and str(path) not in used:
            Bundle(path).remove()
