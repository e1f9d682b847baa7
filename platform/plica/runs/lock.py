"""Keep two sweeps from writing one run."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from upath import UPath

from plica.errors import InputError
from plica.storage import is_local, read_whole

LOCK = ".lock"
_HEARTBEAT_SECONDS = 3


@contextmanager
def sole_writer(run: UPath) -> Iterator[None]:
    """Holds until the block ends or the process does, however it ends."""
    taken = InputError(f"another sweep is writing {run}. Wait for it, or choose another --out.")
    if not is_local(run):
        with _lease(run / LOCK, taken):
            yield
        return
    run.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock((run / LOCK).path).acquire(timeout=0)
    except Timeout:
        raise taken from None
    with held:
        yield


@contextmanager
def _lease(path: UPath, taken: InputError) -> Iterator[None]:
    """A bucket has no locks. The holder keeps rewriting an object, so a still one is abandoned."""

    def content() -> bytes | None:
        path.fs.invalidate_cache()
        try:
            return read_whole(path)
        except FileNotFoundError:
            return None

    if (before := content()) is not None:
        time.sleep(3 * _HEARTBEAT_SECONDS)
        if content() not in (before, None):
            raise taken
    claim = uuid.uuid4().bytes
    path.write_bytes(claim)
    time.sleep(1)  # of two that start together, the later writer stays
    if content() != claim:
        raise taken
    released = threading.Event()

    def beat() -> None:
        while not released.wait(_HEARTBEAT_SECONDS):
            with suppress(Exception):  # the sweep may outlast an outage, and so must its lease
                path.write_bytes(uuid.uuid4().bytes)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        path.unlink(missing_ok=True)
