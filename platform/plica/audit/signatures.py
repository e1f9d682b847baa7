"""Short descriptions of a decoded recording that survive encoding it again."""

from typing import Any

import numpy as np
from PIL import Image
from scipy.fft import rfft
from scipy.ndimage import uniform_filter

_SIDE = 32
_MOST_FRAMES = 24
_NOISE_LEVELS = 2
_BINS, _HIGHEST_HERTZ = 1024, 2000
_BANDS = 64


def picture_detail(pieces: np.ndarray, spec: Any) -> np.ndarray:
    """A grey thumbnail without its shading, which all pictures from an endoscope share.

    A clip's is that of its mean frame, which does not depend on the frame rate.
    """
    frames = pieces.reshape(-1, *pieces.shape[-3:])
    thumbnails = [
        np.asarray(Image.fromarray(frame).convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX))
        for frame in frames[:: -(-len(frames) // _MOST_FRAMES)]
    ]
    grey = np.mean(thumbnails, axis=0)
    detail = grey - uniform_filter(grey, 3)
    # At one contrast everywhere, or the black border would outweigh the tissue.
    return (detail / np.sqrt(uniform_filter(detail**2, 3) + _NOISE_LEVELS**2)).ravel()


def voice_detail(windows: np.ndarray, spec: Any) -> np.ndarray:
    """The fine ripple of the long-term spectrum: two takes of one vowel share only its outline."""
    power = _power(windows)
    power = power[: round(len(power) * _HIGHEST_HERTZ / (spec.rate / 2))]
    level = np.log(_pooled(power, _BINS) + 1e-6 * power.mean() + 1e-20)
    return level - uniform_filter(level, 9)


def band_levels(windows: np.ndarray, spec: Any) -> np.ndarray:
    """The long-term magnitude spectrum, in equal bands."""
    return np.sqrt(_pooled(_power(windows), _BANDS))


def _power(windows: np.ndarray) -> np.ndarray:
    taper = np.hanning(windows.shape[1]).astype(np.float32)
    return np.square(np.abs(rfft(windows * taper))).mean(axis=0)


def _pooled(values: np.ndarray, bins: int) -> np.ndarray:
    edges = np.linspace(0, len(values), bins + 1).astype(int)
    return np.add.reduceat(values, edges[:-1]) / np.maximum(np.diff(edges), 1)
