"""Clips of folds that open and close. A paralysed fold stays in one of three positions."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from plica.synthetic.larynx import Larynx
from plica.synthetic.people import Person

SUBJECTS = 72
CLASSES = (
    *("normal", "left_median", "right_median"),
    *("normal", "left_paramedian", "right_paramedian"),
    *("normal", "left_lateral", "right_lateral"),
)
POSITIONS = {"median": 0.04, "paramedian": 0.45, "lateral": 0.9}
CLIPS, FRAMES, FPS = 2, 18, 12
SIZE = 64


def examine(person: Person, folder: Path) -> Iterator[dict[str, str]]:
    rng = person.rng
    larynx = Larynx(rng, person.grain)
    side, _, position = person.label.partition("_")
    resting = POSITIONS.get(position, 0) + rng.normal(0, 0.07)
    residual = rng.uniform(0, 0.25)
    ranges = rng.uniform(0.8, 1, 2)

    def draw(breath: float, shake: np.ndarray) -> np.ndarray:
        folds = dict(zip(("left", "right"), breath * ranges, strict=True))
        if position:
            folds[side] = max(resting + residual * (breath - 0.5), 0)
        return larynx.draw(SIZE, folds["left"], folds["right"], shake)

    for clip in range(CLIPS):
        stem = f"{person.id}_{clip}"
        cycles = rng.uniform(1, 1.6) * np.arange(FRAMES) / FRAMES + rng.random()
        breaths = 0.5 + 0.5 * np.cos(2 * np.pi * cycles)
        frames = [draw(*moment) for moment in zip(breaths, larynx.shake(FRAMES), strict=True)]
        _write_clip(frames, folder / f"media/{stem}.mp4", crf=(132 - larynx.quality) // 2)
        yield {
            "path": f"media/{stem}.mp4",
            "open": larynx.save(frames[breaths.argmax()], folder, f"{stem}_open"),
            "closed": larynx.save(frames[breaths.argmin()], folder, f"{stem}_closed"),
            "presence": "paralysis" if position else "normal",
            "side": side,
            "type": person.label,
        }


def _write_clip(frames: list[np.ndarray], path: Path, crf: int) -> None:
    with av.open(path, "w") as output:
        # With its macroblock tree, x264 does not always write the same bytes for the same frames.
        options = {"crf": str(crf), "mbtree": "0", "preset": "veryfast", "threads": "1"}
        stream = output.add_stream("h264", FPS, options, width=SIZE, height=SIZE)
        reformatter = av.video.reformatter.VideoReformatter()
        for frame in frames:
            rgb = av.VideoFrame.from_ndarray(frame, "rgb24")
            output.mux(stream.encode(reformatter.reformat(rgb, format="yuv420p", threads=1)))
        output.mux(stream.encode(None))
