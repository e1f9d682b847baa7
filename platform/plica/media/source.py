"""Paths, bytes and open files as one thing, and errors that name them."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from plica.errors import InputError
from plica.media import limits

Source = str | os.PathLike[str] | bytes | BinaryIO


class Unreadable(Exception):
    """Why a file is refused. `opened` adds the file's name."""


def name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) and name else "<data>"


@contextmanager
def opened(source: Source, kind: str) -> Iterator[BinaryIO]:
    """The source as a file at its first byte. A caller's own file is left open."""
    try:
        with ExitStack() as stack:
            file: BinaryIO
            if isinstance(source, str | os.PathLike):
                if not stat.S_ISREG(Path(source).stat().st_mode):
                    raise Unreadable("it is not a file")
                file = stack.enter_context(Path(source).open("rb"))
            else:
                file = io.BytesIO(source) if isinstance(source, bytes) else source
            _check(file, kind)
            yield file
    except Unreadable as error:
        raise InputError(f"{name_of(source)}: {error}.") from error
    except OSError as error:
        raise InputError(f"{name_of(source)}: {error.strerror or error}.") from error


def length(file: BinaryIO) -> int:
    position = file.tell()
    file.seek(0, os.SEEK_END)
    end = file.tell()
    file.seek(position)
    return end


def peek(file: BinaryIO, offset: int, count: int) -> bytes:
    """Bytes from anywhere in the file, or none from past its end. The position is kept."""
    position = file.tell()
    file.seek(min(offset, length(file)))
    found = file.read(count)
    file.seek(position)
    return found


def _check(file: BinaryIO, kind: str) -> None:
    file.seek(0)
    size = length(file)
    if size == 0:
        raise Unreadable("the file is empty. Copy it again")
    if size > limits.BYTES[kind]:
        raise Unreadable(
            f"{size // 2**20:,} MiB is over the {kind} limit of {limits.BYTES[kind] // 2**20:,} MiB"
        )
    if peek(file, 128, 4) == b"DICM":
        raise Unreadable("DICOM is not read. Export it as PNG, JPEG, MP4 or WAV")
