"""A drawing of the larynx through a rigid endoscope.

The front of the larynx is at the bottom, so the patient's left is on the picture's right. Lengths
are in half-widths of the picture. Every random choice is symmetric between left and right, so a
mirrored drawing is as likely as the original.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

LEFT, RIGHT = 1, -1
Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Lesion:
    side: int
    along: float
    """0 at the front of the fold, 1 at the back."""
    across: float
    """0 on the fold's free edge, 1 at its outer edge."""
    radius: float
    colour: Colour
    opacity: float = 1.0


@dataclass(frozen=True)
class Findings:
    lesions: Sequence[Lesion] = ()
    groove: float = 0.0
    """Depth of a furrow along both folds, which also bows them: 0 to 1."""


HEALTHY = Findings()


class Larynx:
    """One subject's anatomy, and the light and camera that it is seen with."""

    def __init__(self, rng: np.random.Generator, grain: float = 0.5) -> None:
        self.rng = rng
        self.fold_width = rng.uniform(0.22, 0.29)
        self.reach = rng.uniform(0.38, 0.48)
        self.mucosa = np.array([0.76, 0.36, 0.34]) + rng.uniform(-0.07, 0.07, 3)
        self.fold = np.array([0.92, 0.82, 0.76]) + rng.uniform(-0.04, 0.04, 3)
        self.ripples = rng.normal(0, 4.5, (2, 10)).astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, 10).astype(np.float32)
        self.pose = rng.uniform(-1, 1, 4) * [0.1, 0.1, 0.12, 0.1]
        self.lamp = rng.uniform(-0.5, 0.5, 2)
        self.exposure = rng.uniform(0.85, 1.12)
        self.noise = 0.004 + 0.021 * grain
        self.quality = round(78 + 17 * grain)

    def shake(self, frames: int) -> np.ndarray:
        """A hand's smooth drift, frames x 4: across, down, turn and zoom."""
        time = np.linspace(0, 1, frames)[:, None]
        speed, phase = self.rng.uniform(2, 9, 4), self.rng.uniform(0, 2 * np.pi, 4)
        return np.sin(speed * time + phase) * [0.05, 0.05, 0.05, 0.04]

    def draw(
        self, size: int, left: float, right: float, shake: np.ndarray, findings: Findings = HEALTHY
    ) -> np.ndarray:
        """uint8 size x size x 3, with each fold between the midline (0) and wide open (1)."""
        axis = (np.arange(size, dtype=np.float32) + 0.5) * (2 / size) - 1
        column, row = np.meshgrid(axis, axis)
        across, down, turn, zoom = (self.pose + shake).astype(np.float32)
        x = ((column - across) * np.cos(turn) + (row - down) * np.sin(turn)) / (1 + zoom)
        y = ((row - down) * np.cos(turn) - (column - across) * np.sin(turn)) / (1 + zoom)
        colours = self._tissue(x, y, {LEFT: float(left), RIGHT: float(right)}, findings)
        light = 1 - 0.2 * ((column - float(self.lamp[0])) ** 2 + (row - float(self.lamp[1])) ** 2)
        colours *= self.exposure * light * _inside(np.hypot(column, row) - 1.25, 0.1)
        colours += self.noise * self.rng.standard_normal((size, size), dtype=np.float32)
        return np.rint(colours.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0).copy()

    def save(self, picture: np.ndarray, folder: Path, stem: str) -> str:
        """Write a JPEG and return its path as a manifest gives it."""
        path = f"media/{stem}.jpg"
        Image.fromarray(picture).save(folder / path, quality=self.quality)
        return path

    def _edge(self, along: np.ndarray, opening: np.ndarray, groove: float) -> np.ndarray:
        """Distance of a fold's free edge from the midline."""
        along = along.clip(0, 1)
        return along * opening * self.reach + 0.07 * groove * np.sin(np.pi * along)

    def _tissue(
        self, x: np.ndarray, y: np.ndarray, opening: dict[int, float], findings: Findings
    ) -> np.ndarray:
        """Colours (3 x H x W) at the points x, y of the larynx."""
        front, length = 0.72, 1.35
        along = (front - y) / length
        openings = np.where(x > 0, opening[LEFT], opening[RIGHT]).astype(np.float32)
        outward = np.abs(x) - self._edge(along, openings, findings.groove)
        width = self.fold_width * np.sqrt((along * 3 + 0.2).clip(0.01, 1))
        between_ends = _inside(np.abs(along - 0.5) - 0.5, 0.04)

        waves = np.sin(np.stack([x, y], axis=-1) @ self.ripples + self.phases).sum(axis=-1)
        colours = self.mucosa.astype(np.float32)[:, None, None] * (1 + 0.085 * waves)
        _paint(colours, self.mucosa * 0.5, 0.7 * between_ends * _inside(outward - width - 0.05))
        _paint(colours, self.fold, between_ends * _inside(outward - width))
        furrow = np.exp(-(((outward / width - 0.45) / 0.2) ** 2) - ((along - 0.5) / 0.38) ** 4)
        _paint(colours, (0.4, 0.17, 0.17), findings.groove * furrow)
        _paint(colours, (0.1, 0.03, 0.05), between_ends * _inside(outward - 0.012))

        def centre(side: int, at: float, offset: float) -> tuple[float, float]:
            edge = self._edge(np.array(at), np.array(opening[side]), findings.groove)
            return side * float(edge + offset * self.fold_width), front - at * length

        for side in (LEFT, RIGHT):  # The arytenoids, which carry the back of each fold.
            middle = centre(side, 1.06, 0.65)
            distance = np.hypot(x - middle[0], y - middle[1])
            _paint(colours, self.mucosa * 0.65, _inside(distance - 0.21, 0.05))
            _paint(colours, self.mucosa * 1.15, _inside(distance - 0.15, 0.12))
        for lesion in findings.lesions:
            middle = centre(lesion.side, lesion.along, lesion.across)
            distance = np.hypot(x - middle[0], y - middle[1])
            _paint(colours, lesion.colour, lesion.opacity * _inside(distance - lesion.radius))
        return colours


def _inside(distance: np.ndarray, softness: float = 0.035) -> np.ndarray:
    """1 where the signed distance is negative, fading to 0 across the outline."""
    return (0.5 - distance / softness).clip(0, 1)


def _paint(colours: np.ndarray, colour: Colour | np.ndarray, cover: np.ndarray) -> None:
    colours += cover * (np.asarray(colour, np.float32)[:, None, None] - colours)
