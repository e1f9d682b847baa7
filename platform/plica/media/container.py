"""Opening video and sound with FFmpeg, which is shown these bytes and nothing else."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from plica.media import limits
from plica.media.source import Unreadable, length
from plica.media.truncation import declared_length

# Only containers that hold their own data: no playlist, concat script or image sequence.
FORMATS = (
    *("mov", "avi", "matroska", "mpegts", "mpeg", "asf", "flv", "ogg", "mxf", "dv"),
    *("wav", "w64", "mp3", "flac", "aac", "aiff", "caf", "amr"),
)
USUAL = {"video": "MP4, MOV, AVI, MKV, WebM, MPEG or WMV", "audio": "WAV, MP3, M4A, FLAC or WebM"}
HEADER_SLACK = 64
"""Some recorders count a header twice, and so promise a few bytes too many."""
DECODER_OPTIONS = {"max_pixels": str(limits.VIDEO_PIXELS), "threads": "1"}
OPTIONS = {
    "format_whitelist": ",".join(FORMATS),
    "protocol_whitelist": "none",
    "enable_drefs": "0",
}


class _Cursor:
    """A position of its own in a shared file. It has no name, so only content picks the format."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.position = 0
        self.length = length(file)

    def read(self, count: int) -> bytes:
        self.file.seek(min(self.position, self.length))
        found = self.file.read(count)
        self.position += len(found)
        return found

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + (0, self.position, self.length)[whence]
        if target < 0:
            return -1
        self.position = target
        return target

    def tell(self) -> int:
        return self.position


@contextmanager
def open_container(file: BinaryIO, kind: str) -> Iterator[InputContainer]:
    """The file's container. FFmpeg's errors inside the block become `Unreadable`."""
    declared, actual = declared_length(file), length(file)
    if declared > actual + HEADER_SLACK:
        raise Unreadable(
            f"the file is cut short, at {actual:,} of {declared:,} bytes. Copy it again"
        )
    cursor: Any = _Cursor(file)
    try:
        container = av.open(
            cursor,
            "r",
            options=DECODER_OPTIONS,
            container_options=OPTIONS,
            metadata_errors="ignore",
        )
    except av.FFmpegError as error:
        raise Unreadable(f"it is damaged, or it is not {kind} such as {USUAL[kind]}") from error
    with container:
        try:
            yield container
        except av.FFmpegError as error:
            raise Unreadable(f"the {kind} is damaged ({error.strerror}). Copy it again") from error


def video_stream(container: InputContainer) -> av.VideoStream:
    """The largest moving picture: neither cover art nor a thumbnail track."""
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not moving:
        raise Unreadable("it holds no video")
    readable = [stream for stream in moving if stream.codec_context is not None]
    if not readable:
        raise Unreadable("its video codec is unknown. Export it as H.264")
    stream = max(readable, key=lambda stream: stream.width * stream.height)
    # FFmpeg clears the size of a picture that it refuses for being over `max_pixels`.
    if not 0 < stream.width * stream.height <= limits.VIDEO_PIXELS:
        raise Unreadable(
            f"its frames are damaged or over the limit of {limits.VIDEO_PIXELS:,} pixels"
        )
    stream.codec_context.options = dict(DECODER_OPTIONS)
    return stream


def audio_stream(container: InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise Unreadable("it holds no sound")
    stream = container.streams.audio[0]
    if stream.codec_context is None:
        raise Unreadable("its audio codec is unknown. Export it as WAV")
    return stream
