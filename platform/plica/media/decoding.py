"""Decoding chosen frames of a video, with the same pixels as decoding them all."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import BinaryIO

import av
import numpy as np
from av.filter import Graph

from plica.media.container import open_container, video_stream
from plica.media.source import Unreadable
from plica.media.timeline import HIDDEN, Timeline, packets

RESTARTABLE = ("h264", "hevc", "vp8", "vp9", "av1")
"""Codecs that give exact pixels from any key frame on."""

Frames = Generator[av.VideoFrame, None, None]


def decode(file: BinaryIO, timeline: Timeline, wanted: np.ndarray) -> Frames:
    """The frames with these ascending, distinct numbers, deinterlaced. Holds three at most."""
    done = 0
    for frame in _by_skipping(file, timeline, wanted):
        done += 1
        yield frame
    if done < len(wanted):
        yield from _in_order(file, timeline, wanted[done:])


def _by_skipping(file: BinaryIO, timeline: Timeline, wanted: np.ndarray) -> Frames:
    """The fast way. It stops early at anything that needs the frames that it skips."""
    with open_container(file, "video") as container:
        stream = video_stream(container)
        decoder = stream.codec_context
        standalone = decoder.codec.intra_only
        if timeline.scrambled or not (standalone or decoder.codec.canonical_name in RESTARTABLE):
            return
        is_wanted = np.isin(timeline.frame_of, wanted)
        needed = is_wanted if standalone else _with_references(timeline, is_wanted)
        # In HEVC, pictures marked as non-reference may still serve a higher temporal layer.
        skips = decoder.name == "h264"

        def frames() -> Iterator[av.VideoFrame]:
            ends_run = needed & ~np.append(needed[1:], False)
            for index, packet in zip(range(len(needed)), packets(container, stream), strict=False):
                if not needed[index]:
                    continue
                packet.pts = int(timeline.frame_of[index])
                decoder.skip_frame = "NONREF" if skips and not is_wanted[index] else "DEFAULT"
                yield from decoder.decode(packet)
                if ends_run[index]:
                    yield from decoder.decode(None)
                    decoder.flush_buffers()

        decoded = frames()
        with suppress(av.InvalidDataError):
            for number in wanted:
                frame = next((f for f in decoded if (f.pts or 0) >= number), None)
                if not frame or frame.pts != number or frame.is_corrupt or frame.interlaced_frame:
                    return
                yield frame


def _with_references(timeline: Timeline, is_wanted: np.ndarray) -> np.ndarray:
    """For each packet, whether it lies between a wanted one and the key frame behind that."""
    keys = np.flatnonzero(timeline.keys)
    needed = np.zeros_like(is_wanted)
    for index in np.flatnonzero(is_wanted):
        key = np.searchsorted(keys, index, side="right") - 1
        # A frame stored after a key frame but shown before it depends on the previous group.
        if key >= 0 and timeline.frame_of[keys[key]] > timeline.frame_of[index]:
            key -= 1
        needed[keys[key] if key >= 0 else 0 : index + 1] = True
    return needed


def _in_order(file: BinaryIO, timeline: Timeline, wanted: np.ndarray) -> Frames:
    """The general way. As in a player, a frame stays on screen until the next one is due."""
    frames = _every_frame(file, timeline)
    before = current = next(frames, None)
    after = next(frames, None)
    if before is None or current is None:
        raise Unreadable("none of its frames can be decoded. Copy it again")
    for number in wanted:
        while after is not None and after[0] <= number:
            before, current, after = current, after, next(frames, None)
        lost_tail = after is None and number > current[0] + 2 + 0.05 * len(timeline.times)
        if lost_tail or current[1].is_corrupt:
            raise Unreadable(f"it is damaged at {timeline.times[number]:.2f} s. Copy it again")
        yield _progressive(before[1], current[1], (after or current)[1])


def _every_frame(file: BinaryIO, timeline: Timeline) -> Iterator[tuple[int, av.VideoFrame]]:
    with open_container(file, "video") as container:
        stream = video_stream(container)
        stored = zip(timeline.frame_of, packets(container, stream), strict=False)
        numbered = _numbered(islice(stored, int(timeline.keys.argmax()), None))
        frames = chain.from_iterable(map(stream.codec_context.decode, chain(numbered, [None])))
        for count, frame in enumerate(frames):
            number = count if timeline.scrambled else frame.pts
            if number is not None and number != HIDDEN:
                yield number, frame


def _numbered(stored: Iterable[tuple[int, av.Packet]]) -> Iterator[av.Packet]:
    for number, packet in stored:
        packet.pts = int(number)
        yield packet


def _progressive(
    before: av.VideoFrame, frame: av.VideoFrame, after: av.VideoFrame
) -> av.VideoFrame:
    """An interlaced frame's first field, filled out with the help of its neighbours."""
    if not frame.interlaced_frame:
        return frame
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        colorspace=str(int(frame.colorspace)),
        range=str(int(frame.color_range)),
        time_base="1/25",
    )
    graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
    for one in (before, frame, after):
        alike = (one.width, one.height) == (frame.width, frame.height)
        graph.vpush(one if alike and one.format.name == frame.format.name else frame)
    graph.vpull()
    return graph.vpull()
