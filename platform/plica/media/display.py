"""A decoded frame as a player shows it: square pixels, turned and mirrored as the file says."""

import math

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from plica.media import limits
from plica.media.framing import WHOLE, Box, Size, fit
from plica.media.source import Unreadable

# Without full chroma interpolation, colours differ visibly from those of a resized still.
SCALING = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT


def canvas_of(stream: av.VideoStream) -> Size:
    """The size of the stream's picture in square pixels, before it is turned."""
    width = round(stream.width * float(stream.sample_aspect_ratio or 1))
    if not 0 < width * stream.height <= limits.VIDEO_PIXELS:
        raise Unreadable(f"its frames are over the limit of {limits.VIDEO_PIXELS:,} pixels")
    return stream.height, width


class Display:
    """Shows every frame of one video at one size, even if the stored size changes."""

    def __init__(self, canvas: Size, box: Box, size: Size | None) -> None:
        self.canvas = canvas
        self.box = box
        self.size = size
        self.reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        """uint8 H x W x 3."""
        sideways, across, down = _orientation(frame)
        turn = -1 if sideways else 1
        height, width = self._scaled_size(self.canvas[::turn])[::turn]
        pixels = self.reformatter.reformat(
            frame, width, height, "rgb24", interpolation=SCALING, threads=1
        ).to_ndarray()
        pixels = (pixels.swapaxes(0, 1) if sideways else pixels)[::down, ::across]
        if self.box != WHOLE:
            pixels = fit(Image.fromarray(pixels), self.box, self.size)
        self.size = (pixels.shape[0], pixels.shape[1])
        return np.ascontiguousarray(pixels)

    def _scaled_size(self, whole: tuple[int, ...]) -> tuple[int, ...]:
        """The size to convert a whole frame at. A crop is taken from twice the size it needs."""
        if self.size is None:
            return whole
        if self.box == WHOLE:
            return self.size
        left, top, right, bottom = self.box
        return tuple(
            min(side, math.ceil(2 * wanted / share))
            for side, wanted, share in zip(
                whole, self.size, (bottom - top, right - left), strict=True
            )
        )


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to swap the axes, and then the direction (1 or -1) across and down.

    `frame.rotation` will not do: it is the same for a half turn and for a mirror.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    sideways = abs(b) > abs(a)
    across, down = (c, b) if sideways else (a, d)
    return sideways, -1 if across < 0 else 1, -1 if down < 0 else 1
