"""Bytes to arrays, as a viewer or player would show them. Every reader is thread-safe."""

from plica.media.audio import read_audio, read_channels
from plica.media.headers import properties
from plica.media.image import read_image
from plica.media.mp3 import mp3_round_trip
from plica.media.quality import FLAWS, find_flaw
from plica.media.source import Source
from plica.media.video import read_video, stream_video

__all__ = [
    "FLAWS",
    "Source",
    "find_flaw",
    "mp3_round_trip",
    "properties",
    "read_audio",
    "read_channels",
    "read_image",
    "read_video",
    "stream_video",
]
