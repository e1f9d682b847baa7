"""Frames of a video, chosen by time. Memory does not depend on the video's length."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image

from plica.media.decoding import decode
from plica.media.display import Display
from plica.media.framing import WHOLE, Crop, Size, border_box, lit_box
from plica.media.source import Source, opened
from plica.media.timeline import Timeline, scan

CROP_PROBES = 5
"""Frames from which `crop="picture"` finds one box for the whole span."""
PROBE_SIZE = (360, 360)


def read_video(
    source: Source,
    frames: int,
    *,
    size: Size | None = None,
    crop: Crop = "none",
    start: float | None = None,
    end: float | None = None,
) -> np.ndarray:
    """uint8 T x H x W x 3, as a player shows it, cropped and then stretched to `size`.

    Frame i is the one on screen at (i + 0.5) / frames of the span from `start` to `end` seconds,
    so short clips repeat frames, and `[1::3]` of three times as many frames is the same clip.
    """
    if frames < 1:
        raise ValueError(f"frames must be at least 1, not {frames}")
    with opened(source, "video") as file:
        timeline = scan(file)
        span = timeline.span(start, end)
        wanted, positions = np.unique(timeline.spaced(frames, span), return_inverse=True)
        display = _display(file, timeline, span, size, crop)
        pictures = [display(frame) for frame in decode(file, timeline, wanted)]
    return np.stack([pictures[position] for position in positions])


def stream_video(
    source: Source,
    *,
    size: Size | None = None,
    crop: Crop = "none",
    max_fps: float | None = None,
) -> Iterator[tuple[float, np.ndarray]]:
    """Each frame's second and picture (uint8 H x W x 3), in order and one at a time.

    `max_fps` keeps only the first frame in each such fraction of a second.
    """
    if max_fps is not None and not max_fps > 0:
        raise ValueError(f"max_fps must be above 0, not {max_fps}")
    with opened(source, "video") as file:
        timeline = scan(file)
        slots = timeline.times if max_fps is None else np.floor(timeline.times * max_fps + 1e-6)
        wanted = np.unique(slots, return_index=True)[1]
        display = _display(file, timeline, timeline.span(None, None), size, crop)
        for number, frame in zip(wanted, decode(file, timeline, wanted), strict=True):
            yield float(timeline.times[number]), display(frame)


def _display(
    file: BinaryIO, timeline: Timeline, span: tuple[float, float], size: Size | None, crop: Crop
) -> Display:
    if crop != "picture":
        return Display(timeline.canvas, border_box(crop), size)
    probe = Display(timeline.canvas, WHOLE, PROBE_SIZE)
    wanted = np.unique(timeline.spaced(CROP_PROBES, span))
    brightest = np.max([probe(frame) for frame in decode(file, timeline, wanted)], axis=0)
    return Display(timeline.canvas, lit_box(Image.fromarray(brightest)), size)
