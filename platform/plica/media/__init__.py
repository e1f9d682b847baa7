"""Bytes to arrays, as a viewer or player would show them. Every reader is thread-safe."""

from plica.media.image import read_image
from plica.media.source import Source

__all__ = ["Source", "read_image"]
