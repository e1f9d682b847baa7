"""When each frame of a video is shown, found from its packets without decoding them."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from plica.media import limits
from plica.media.container import open_container, video_stream
from plica.media.display import canvas_of
from plica.media.framing import Size
from plica.media.source import Unreadable

HIDDEN = -1
AVI_STREAMED = 2**30
"""The frame count in the header of an AVI that was written to a pipe."""


@dataclass(frozen=True)
class Timeline:
    """Frames are numbered in the order shown. Packets are in the order stored."""

    canvas: Size
    times: np.ndarray
    """The second at which each frame appears, from 0."""
    duration: float
    frame_of: np.ndarray
    """Each packet's frame, or HIDDEN for one that is not shown."""
    keys: np.ndarray
    """Whether decoding can start at each packet."""
    scrambled: bool
    """The packets are reordered without saying how, so only the decoder knows `frame_of`."""

    def span(self, start: float | None, end: float | None) -> tuple[float, float]:
        """The segment in seconds. An end that was rounded up, by under a second, is allowed."""
        first, last = start or 0.0, self.duration if end is None else end
        if not (0 <= first < min(last, self.duration) and last < self.duration + 1):
            raise Unreadable(
                f"the segment from {first:g} s to {last:g} s does not lie within its "
                f"{self.duration:g} s. Mend the start and end"
            )
        return first, min(last, self.duration)

    def spaced(self, count: int, span: tuple[float, float]) -> np.ndarray:
        """The frames on screen in the middle of `count` equal parts of the span."""
        shares = (np.arange(count) + 0.5) / count
        moments = span[0] + shares * (span[1] - span[0])
        return np.searchsorted(self.times, moments + 1e-7, side="right") - 1


def packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def scan(file: BinaryIO) -> Timeline:
    with open_container(file, "video") as container:
        stream = video_stream(container)
        canvas = canvas_of(stream)
        stamps, lengths, keys = _read_stamps(container, stream)
        tick = float(stream.time_base or 0)
        reorders = stream.codec_context.has_b_frames
        promised = stream.frames if container.format.name == "avi" else 0

    # What precedes the first key frame cannot be decoded. A trimmed file may hide that frame.
    first_key = int(keys.argmax()) if len(keys) else 0
    shown = np.isfinite(stamps) & (np.arange(len(stamps)) >= first_key)
    if shown.any() and shown[first_key]:
        shown &= stamps >= stamps[first_key]
    distinct, numbers = np.unique(stamps[shown], return_inverse=True)
    if len(distinct) < 2:
        raise Unreadable("it has fewer than two frames, so it is not a video")
    end = distinct[-1] + (lengths[shown][numbers.argmax()] or np.median(np.diff(distinct)))
    # An AVI's count includes dropped frames, which leave gaps in the stamps.
    if end < 0.9 * promised - 2 and promised < AVI_STREAMED:
        raise Unreadable(f"it stops at frame {end:.0f} of {promised}. Copy it again")
    duration = float(end - distinct[0]) * tick
    if duration > limits.VIDEO_SECONDS:
        raise Unreadable(f"it lasts over the limit of {limits.VIDEO_SECONDS:,} s. Cut it")
    frame_of = np.full(len(stamps), HIDDEN)
    frame_of[shown] = numbers
    scrambled = bool(reorders and (np.diff(numbers) > 0).all())
    return Timeline(canvas, (distinct - distinct[0]) * tick, duration, frame_of, keys, scrambled)


def _read_stamps(
    container: InputContainer, stream: av.VideoStream
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each packet's time (NaN if hidden) and length in ticks, and whether it is a key frame."""
    is_avi, is_joinable = container.format.name == "avi", container.format.name.startswith("mpeg")
    stamps, lengths, keys = array("d"), array("d"), array("b")
    offset, previous = 0, None
    for packet in packets(container, stream):
        # MPEG streams are joined end to end, which flags the seam and restarts the clock.
        if packet.is_corrupt and not is_joinable:
            raise Unreadable("the video is cut short or damaged. Copy it again")
        if is_joinable and packet.dts is not None:
            if previous is not None and packet.dts < previous:
                offset += previous - packet.dts + (packet.duration or 1)
            previous = packet.dts
        if len(stamps) == limits.VIDEO_FRAMES:
            raise Unreadable(f"it is over the limit of {limits.VIDEO_FRAMES:,} frames. Cut it")
        stamp = packet.dts if is_avi else packet.pts
        stamps.append(np.nan if stamp is None or packet.is_discard else stamp + offset)
        lengths.append(packet.duration or 0)
        keys.append(packet.is_keyframe)
    return np.array(stamps), np.array(lengths), np.array(keys, dtype=bool)
