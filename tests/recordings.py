"""Small videos and sounds with known content."""

import io
from fractions import Fraction

import av
import numpy as np


def film(count=40, height=48, width=64):
    """Frames whose top half gets brighter by 5 levels each, with a red bottom-left corner."""
    frames = np.full((count, height, width, 3), 60, np.uint8)
    frames[:, : height // 2] = (30 + 5 * (np.arange(count) % 44))[:, None, None, None]
    frames[:, -height // 4 :, : width // 4] = (220, 40, 40)
    return frames


def frame_numbers(clip):
    return np.rint((clip[:, 2:6].mean(axis=(1, 2, 3)) - 30) / 5).astype(int).tolist()


def video_bytes(
    frames, container="mp4", codec="h264", *, stamps=None, setup=None, edit=None, **options
):
    """The frames at 25 a second, or at `stamps` twenty-fifths of a second."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, 25, {"threads": "1", **options})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.bit_rate = 2_000_000
        if setup:
            setup(stream)
        for stamp, pixels in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            output.mux(stream.encode(edit(frame) if edit else frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def tone(seconds=1.0, rate=16000, hertz=220, level=0.3):
    time = np.arange(round(seconds * rate)) / rate
    return (level * np.sin(2 * np.pi * hertz * time)).astype(np.float32)
