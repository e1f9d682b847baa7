"""Heat maps as pictures."""

import io
import math
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from plica.inference.explain.heat import HeatMap
from plica.models.audio.mel import EfficientATMel

SHEET_FRAMES = 16
_STILL_SIDE, _FRAME_SIDE = 384, 224
_MELS = 80
_FRAME_MILLISECONDS = 250

Picture = tuple[str, bytes]
"""A file's suffix and content."""


def draw(heat: HeatMap) -> dict[str, Picture]:
    """A `picture`, which for a clip is a sheet of frames, and for a clip also an `animation`."""
    if heat.spec.kind != "video":
        plain = backdrop(heat)
        return {"picture": draw_flat(plain, heat.resized(plain.shape[:2]), heat.spec)}
    shares = heat.resized(heat.piece.shape[:3])
    # One scale for the whole clip, so that the frames that matter most glow most.
    frames = [
        _glowing(*pair, _FRAME_SIDE) for pair in zip(heat.piece, _scaled(shares), strict=True)
    ]
    shown = np.linspace(0, len(frames) - 1, min(len(frames), SHEET_FRAMES)).round().astype(int)
    moving = [
        _tiled([_enlarged(Image.fromarray(plain), _FRAME_SIDE), frame], 2)
        for plain, frame in zip(heat.piece, frames, strict=True)
    ]
    # One palette, from a small copy: Pillow would spend most of a second choosing each frame's.
    small = _tiled(moving, 4).resize((192, 192), Image.Resampling.NEAREST)
    palette = small.quantize(method=Image.Quantize.MAXCOVERAGE)  # keeps the peak's rare yellow
    moving = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in moving]
    timing = {"optimize": False, "save_all": True, "duration": _FRAME_MILLISECONDS, "loop": 0}
    return {
        "picture": _saved(_tiled([frames[at] for at in shown], 4), "png"),
        "animation": _saved(moving[0], "gif", append_images=moving[1:], **timing),
    }


def backdrop(heat: HeatMap) -> np.ndarray:
    """What a flat map lies on: a still, a clip's mean frame (H x W x 3), or mels x time."""
    if heat.spec.kind == "audio":
        spec: Any = heat.spec
        return EfficientATMel(spec.rate, "checkpoint", _MELS)(torch.tensor(heat.piece)[None])[
            0
        ].numpy()
    return heat.piece.reshape(-1, *heat.piece.shape[-3:]).mean(axis=0)


def draw_flat(plain: np.ndarray, shares: np.ndarray, spec: Any) -> Picture:
    """A backdrop by itself, and again under the map."""
    if spec.kind == "audio":
        return _spectrogram(plain, _scaled(shares), spec)
    pixels = plain.round().astype(np.uint8)
    pair = [
        _enlarged(Image.fromarray(pixels), _STILL_SIDE),
        _glowing(pixels, _scaled(shares), _STILL_SIDE),
    ]
    return _saved(_tiled(pair, 2), "png")


def _spectrogram(levels: np.ndarray, strength: np.ndarray, spec: Any) -> Picture:
    figure = Figure((7.7, 3.2), dpi=100, layout="constrained")
    grey = np.clip((levels - levels.min()) / max(np.ptp(levels), 1e-6), 0, 1)
    left, right = figure.subplots(1, 2, sharey=True)
    highest = math.log1p(spec.rate * 15 / 32 / 700)  # the top of the mel bank
    for axes, pixels in ((left, grey), (right, _blended(grey, strength))):
        extent = (0, spec.window, 0, highest)
        axes.imshow(pixels, cmap="gray", origin="lower", aspect="auto", extent=extent)
        axes.set_xlabel("seconds into the window")
    ticks = [hertz for hertz in (250, 500, 1000, 2000, 4000, 8000) if hertz < spec.rate * 15 / 32]
    left.set_yticks(np.log1p(np.array(ticks) / 700), map(str, ticks))
    left.set_ylabel("Hz")
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return "png", file.getvalue()


def _glowing(pixels: np.ndarray, strength: np.ndarray, side: int) -> Image.Image:
    """On grey, because tissue is as red as any heat map."""
    grey = np.asarray(_enlarged(Image.fromarray(pixels).convert("L"), side)) / 255
    strength = np.asarray(_enlarged(Image.fromarray(strength.astype(np.float32)), side))
    return Image.fromarray((255 * _blended(grey, strength.clip(0, 1))).astype(np.uint8))


def _blended(grey: np.ndarray, strength: np.ndarray) -> np.ndarray:
    cover = 0.7 * np.sqrt(strength)[..., None]
    colours = colormaps["plasma"](strength)[..., :3]
    return (1 - cover) * 0.8 * grey[..., None] + cover * colours


def _scaled(shares: np.ndarray) -> np.ndarray:
    return shares / (shares.max() or 1)


def _enlarged(picture: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(length * side / max(picture.size))) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def _tiled(pictures: list[Image.Image], across: int) -> Image.Image:
    width, height = pictures[0].size
    across = min(across, len(pictures))
    sheet = Image.new("RGB", (width * across, height * math.ceil(len(pictures) / across)))
    for at, picture in enumerate(pictures):
        sheet.paste(picture, (width * (at % across), height * (at // across)))
    return sheet


def _saved(picture: Image.Image, suffix: str, **options: Any) -> Picture:
    file = io.BytesIO()
    picture.save(file, suffix, **options)
    return suffix, file.getvalue()
