"""How long a file claims to be. Decoders read a half-copied file without complaint."""

from collections.abc import Iterator
from typing import BinaryIO

from plica.media.source import peek

MAX_CHUNKS = 100_000
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
STREAMED = 0x7FFF0000
"""Writers that cannot seek back put a size from here up, or 0, in a RIFF header."""


def declared_length(file: BinaryIO) -> int:
    """Bytes that the headers promise, or 0 where they promise nothing."""
    head = peek(file, 0, 256)
    if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        return next((end for name, end in _riff_chunks(file, 12) if name == b"data"), 0)
    if head[:4] == b"RIFF":  # A long AVI is several RIFF chunks in a row.
        return max((end for name, end in _riff_chunks(file, 0) if name == b"RIFF"), default=0)
    if head[:4] == b"FORM":
        return 8 + int.from_bytes(head[4:8])
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
        essential = (b"moov", b"moof", b"mdat")  # Phones append trailers that are not boxes.
        return max((end for name, end in _mp4_boxes(file) if name in essential), default=0)
    if head[:4] == b"\x1a\x45\xdf\xa3":
        return _matroska_length(head)
    if head[:4] == b"\x30\x26\xb2\x75":  # WMV and WMA
        _, _, facts = peek(file, 0, 2**16).partition(ASF_FILE_PROPERTIES)
        return int.from_bytes(facts[24:32], "little")
    return _mp3_length(file, head)


def _riff_chunks(file: BinaryIO, offset: int) -> Iterator[tuple[bytes, int]]:
    for _ in range(MAX_CHUNKS):
        header = peek(file, offset, 8)
        size = int.from_bytes(header[4:], "little")
        if len(header) < 8 or size >= STREAMED:
            return
        yield header[:4], offset + 8 + size
        offset += 8 + size + size % 2


def _mp4_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    offset = 0
    for _ in range(MAX_CHUNKS):
        header = peek(file, offset, 16)
        size = int.from_bytes(header[:4])
        if size == 1:
            size = int.from_bytes(header[8:])
        if len(header) < 8 or size < 8:
            return
        offset += size
        yield header[4:8], offset


def _matroska_length(head: bytes) -> int:
    before, _, size = head.partition(b"\x18\x53\x80\x67")
    if not size:
        return 0
    width = 9 - size[0].bit_length()
    unknown = 2 ** (7 * width) - 1
    value = int.from_bytes(size[:width]) & unknown
    return 0 if value == unknown else len(before) + 4 + width + value


def _mp3_length(file: BinaryIO, head: bytes) -> int:
    start = 0
    if head[:3] == b"ID3":
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
    frame = peek(file, start, 64)
    tag = max(frame.find(b"Xing"), frame.find(b"Info"))
    has_counts = tag >= 0 and int.from_bytes(frame[tag + 4 : tag + 8]) & 3 == 3
    if frame[:1] != b"\xff" or not has_counts:
        return 0
    # Encoders disagree on whether the count includes the tag before it, so assume that it does.
    return int.from_bytes(frame[tag + 12 : tag + 16])
