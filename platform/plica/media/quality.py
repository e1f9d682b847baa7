"""Whether an endoscope's frame shows anything: fixed rules, with nothing learned."""

from typing import Literal

import numpy as np
from PIL import Image, ImageFilter

from plica.media.framing import fit, lit_box

Flaw = Literal["dark", "glare", "blurred"]
FLAWS: tuple[Flaw, ...] = ("dark", "glare", "blurred")

SIDE = 128
"""Frames are judged at no more than this size, where sensor noise no longer looks like detail."""
DARK_LEVEL = 45
"""A frame is dark if nine tenths of it lie below this level, of 255."""
GLARE_LEVEL, GLARE_SHARE = 240, 0.35
"""It has glare if this share of it is above this level in every colour."""
SHARPNESS = 1.2
"""It is blurred if its strongest edges are less than this much steeper than in a blurred copy."""
ROUNDING = 0.3
"""Steepness, in levels a pixel, that rounding to 8 bits adds to a smooth frame."""


def find_flaw(frame: np.ndarray) -> Flaw | None:
    """Why the frame (uint8 H x W x 3) is uninformative, or None if it is fit to use."""
    picture = Image.fromarray(frame)
    picture.thumbnail((4 * SIDE, 4 * SIDE), Image.Resampling.BOX)
    # The middle of the lit area, because the rim of the picture is sharp whatever lies within it.
    left, top, right, bottom = lit_box(picture)
    across, down = 0.15 * (right - left), 0.15 * (bottom - top)
    box = (left + across, top + down, right - across, bottom - down)
    middle = Image.fromarray(fit(picture, box, None))
    middle.thumbnail((SIDE, SIDE), Image.Resampling.BILINEAR)
    grey = middle.convert("L")
    if np.quantile(np.asarray(grey), 0.9) < DARK_LEVEL:
        return "dark"
    if (np.asarray(middle).min(axis=2) > GLARE_LEVEL).mean() > GLARE_SHARE:
        return "glare"
    if (
        _steepness(grey)
        <= SHARPNESS * _steepness(grey.filter(ImageFilter.GaussianBlur(2))) + ROUNDING
    ):
        return "blurred"
    return None


def _steepness(grey: Image.Image) -> float:
    if min(grey.size) < 2:
        return 0.0
    return float(np.quantile(np.hypot(*np.gradient(np.asarray(grey, np.float32))), 0.99))
