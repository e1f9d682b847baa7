"""A dataset that decodes a file each time that it is asked for an example."""

import math
from functools import cache
from typing import Any

import av
import numpy as np
import pandas as pd
import soundfile
import soxr
import torch
from benchmarks.workloads import FRAMES, RATE, SIZE, SPEECH, TEXT, TOKENS, WINDOW
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

NORMALISE = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
AUGMENT = v2.Compose(
    [v2.RandomAffine(10, (0.05, 0.05), (1, 1.25), interpolation=2), v2.ColorJitter(0.2, 0.2)]
)


@cache
def processor(name: str) -> Any:
    from transformers import AutoFeatureExtractor, AutoTokenizer

    return (AutoTokenizer if name == TEXT else AutoFeatureExtractor).from_pretrained(name)


def image(file: Any, augment: bool) -> Tensor:
    picture = Image.open(file).convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR)
    return _finish(v2.functional.pil_to_tensor(picture), augment)


def video(file: Any, augment: bool) -> Tensor:
    with av.open(file, "r") as container:
        frames = list(container.decode(video=0))
    offsets = torch.rand(FRAMES).numpy() if augment else 0.5
    chosen = ((np.arange(FRAMES) + offsets) * len(frames) / FRAMES).astype(int)
    pixels = [frames[at].to_ndarray(format="rgb24", width=SIZE, height=SIZE) for at in chosen]
    return _finish(torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2), augment)


def windows(file: Any) -> list[np.ndarray]:
    wave, rate = soundfile.read(file, dtype="float32")
    wave, length = soxr.resample(wave, rate, RATE), WINDOW * RATE
    wave = wave * 0.05 / wave.std()
    starts = np.linspace(0, len(wave) - length, math.ceil(len(wave) / length)).astype(int)
    return [wave[start : start + length] for start in starts]


def mel(wave: np.ndarray, augment: bool) -> Tensor:
    if augment:
        gain, roll = (2 * torch.rand(2) - 1).tolist()
        wave = np.roll(wave, int(roll * RATE / 8)) * 10 ** (6 * gain / 20)
    heard = processor(SPEECH)(wave, sampling_rate=RATE, max_length=len(wave), return_tensors="pt")
    return heard.input_features[0]


def _finish(pixels: Tensor, augment: bool) -> Tensor:
    return NORMALISE((AUGMENT(pixels) if augment else pixels) / 255)


class Recordings(torch.utils.data.Dataset):
    """`views` is 1 for plain examples, 2 for plain and one fixed augmentation, 0 for fresh ones."""

    def __init__(self, table: pd.DataFrame, kinds: list[str], views: int) -> None:
        self.kinds, self.views = kinds, views
        self.examples = [
            (row, number) for row in table.itertuples() for number in range(self._count(row.path))
        ]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, at: int) -> dict[str, Any]:
        if not self.views:
            return self._load(at, augment=True)
        augment = bool(torch.randint(self.views, ()))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(at)
            return self._load(at, augment)

    def _count(self, path: str) -> int:
        return math.ceil(soundfile.info(path).duration / WINDOW) if "audio" in self.kinds else 1

    def _load(self, at: int, augment: bool) -> dict[str, Any]:
        row, number = self.examples[at]
        readers = {
            "image": lambda: image(row.path, augment),
            "video": lambda: video(row.path, augment),
            "audio": lambda: mel(windows(row.path)[number], augment),
            "text": lambda: row.text,
        }
        return {"row": row.Index, "y": row.y} | {kind: readers[kind]() for kind in self.kinds}


def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
    batch = torch.utils.data.default_collate(examples)
    if "text" in batch:
        settings = {"padding": True, "truncation": True, "max_length": TOKENS}
        batch["text"] = dict(processor(TEXT)(batch["text"], return_tensors="pt", **settings))
    return batch
