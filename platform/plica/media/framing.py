"""Cropping and resizing, shared by stills and video."""

from typing import Literal

import numpy as np
from PIL import Image

Size = tuple[int, int]
"""Height and width."""
Crop = Literal["none", "picture"] | float
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the width and height."""

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
BORDER_LEVEL = 24
"""Grey levels up to this count as the unlit border. Video black is often 16."""


def border_box(crop: Crop) -> Box:
    """The box of a crop that does not look at the picture."""
    if crop == "none":
        return WHOLE
    if isinstance(crop, str) or not 0 <= crop < 0.5:
        raise ValueError(f"crop must be 'none', 'picture' or a share below 0.5, not {crop!r}")
    return (crop, crop, 1 - crop, 1 - crop)


def lit_box(picture: Image.Image) -> Box:
    """The endoscope's picture within a frame, without the captions beside it."""
    lit = np.asarray(picture.convert("L")) > BORDER_LEVEL
    if lit.mean() < 0.02:
        return WHOLE
    left, right = _heaviest_run(lit.sum(axis=0))
    top, bottom = _heaviest_run(lit[:, left:right].sum(axis=1))
    height, width = lit.shape
    return (left / width, top / height, right / width, bottom / height)


def _heaviest_run(counts: np.ndarray) -> tuple[int, int]:
    filled = np.pad(counts > 0.1 * counts.max(), 1)
    runs = np.flatnonzero(filled[1:] != filled[:-1]).reshape(-1, 2)
    first, stop = max(runs, key=lambda run: counts[run[0] : run[1]].sum())
    return int(first), int(stop)


def fit(picture: Image.Image, box: Box, size: Size | None) -> np.ndarray:
    """The box of an RGB picture, stretched to `size`: uint8 H x W x 3."""
    if box != WHOLE:
        left, right = _pixels(box[0], box[2], picture.width)
        top, bottom = _pixels(box[1], box[3], picture.height)
        picture = picture.crop((left, top, right, bottom))
    if size is not None:
        picture = picture.resize((size[1], size[0]), Image.Resampling.BILINEAR)
    return np.array(picture)


def _pixels(low: float, high: float, side: int) -> tuple[int, int]:
    first = min(round(low * side), side - 1)
    return first, max(side - round((1 - high) * side), first + 1)
