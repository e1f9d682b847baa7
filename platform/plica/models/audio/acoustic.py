"""The classical baseline: acoustic measures in place of a network."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from plica.errors import StudyError
from plica.models.audio.measures import MFCCS, measure
from plica.models.encoder import Encoder
from plica.study.inputs import AudioInput


class Acoustic(Encoder):
    def __init__(self, rate: int) -> None:
        super().__init__()
        self.rate = rate

    def prepare(self, *batches: Tensor) -> tuple[Tensor, ...]:
        waves = batches[0].detach().float().cpu().numpy()
        rows = [_near_unit_scale(measure(wave, self.rate)) for wave in waves]
        return (torch.tensor(np.array(rows), dtype=torch.float32),)

    def trunk(self, *tensors: Tensor) -> Tensor:
        return tensors[0]


def _near_unit_scale(measures: dict[str, float]) -> list[float]:
    """Fixed scales around an ordinary voice, so that no statistic is learnt from any subject."""
    return [
        (measures["voiced"] - 0.8) / 0.25,
        np.log2(max(measures["pitch"], 50) / 160) * 2,
        np.log(measures["pitch_spread"] + 0.1),
        np.log((measures["jitter"] + 0.001) / 0.008),
        np.log((measures["shimmer"] + 0.005) / 0.04),
        (measures["hnr"] - 18) / 7,
        (measures["cpp"] - 22) / 5,
        *(measures[f"mfcc{n}"] * np.sqrt(n) / 60 for n in range(1, MFCCS + 1)),
        *(np.log((measures[f"mfcc{n}_spread"] + 1) / 5) for n in range(1, MFCCS + 1)),
    ]


def acoustic(spec: AudioInput, assets: Path | None) -> Encoder:
    if spec.adapt != "frozen":
        raise StudyError(
            f"The backbone 'acoustic' has no weights for adapt: {spec.adapt}. Set adapt: frozen."
        )
    return Acoustic(spec.rate)
