"""16 frames from 5 s of generated 1080p video, against pytorchvideo. Prints JSON."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import torch
from benchmarks.timing import medians
from PIL import Image
from pytorchvideo.data.encoded_video_pyav import EncodedVideoPyAV

from plica.media import read_video

SECONDS, FPS, FRAMES = 5, 30, 16
SIZES = {"224": (224, 224), "whole": None}
CODECS = {"h264": ("mp4", "yuv420p"), "mjpeg": ("avi", "yuvj420p")}


def write_clip(path: Path, codec: str) -> None:
    """A drifting texture, so that every frame differs."""
    noise = np.random.default_rng(0).integers(256, size=(135, 280, 3), dtype=np.uint8)
    texture = np.asarray(Image.fromarray(noise).resize((2240, 1080), Image.Resampling.BICUBIC))
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, FPS, options={"preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = 1920, 1080, CODECS[codec][1]
        stream.bit_rate = 8_000_000 if codec == "h264" else 40_000_000
        for at in range(SECONDS * FPS):
            pixels = np.ascontiguousarray(texture[:, 2 * at : 2 * at + 1920])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def with_pytorchvideo(path: Path, size: tuple[int, int] | None) -> torch.Tensor:
    with path.open("rb") as file:
        clip = EncodedVideoPyAV(file, decode_audio=False).get_clip(0, SECONDS)["video"]
    chosen = clip[:, torch.linspace(0, clip.shape[1] - 1, FRAMES).long()]
    return torch.nn.functional.interpolate(chosen, size, mode="bilinear") if size else chosen


def measure(path: Path, size: tuple[int, int] | None) -> dict[str, float]:
    times = {}
    sides = {"plica": partial(read_video, frames=FRAMES), "pytorchvideo": with_pytorchvideo}
    for side, read in sides.items():
        started = time.monotonic()
        read(path, size=size)
        times[side] = time.monotonic() - started
    return times | {"ratio": times["pytorchvideo"] / times["plica"]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for codec, (suffix, _) in CODECS.items():
            write_clip(clip := Path(folder, f"clip.{suffix}"), codec)
            for name, size in SIZES.items():
                measured = medians(measure(clip, size) for _ in range(3))
                print(json.dumps({f"{codec} {name}": measured}), flush=True)
