"""One example of a case, and the model's evidence for one label."""

from collections.abc import Mapping
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from plica.hardware import to_device
from plica.inference.cases import Case
from plica.inference.predictor import Predictor
from plica.models.encoder import Encoder
from plica.training.streams import encoder_inputs


class Probe:
    def __init__(
        self, predictor: Predictor, case: Case, example: int, task: str, label: str
    ) -> None:
        self.predictor, self.example = predictor, example
        self.pieces = {name: own[example : example + 1] for name, own in case.pieces.items()}
        self.reads = predictor.reader.encoded
        encoders = cast(list[Encoder], predictor.network.encoders)
        self.encoders = dict(zip(self.reads, encoders, strict=True))
        self._present = case.present[example : example + 1]
        self._task = list(predictor.record.classes).index(task)
        self._label = predictor.record.classes[task].index(label)

    @property
    def given(self) -> list[str]:
        """The inputs that this example has."""
        reads = zip(self.reads.values(), self._present[0], strict=True)
        return [name for names, present in reads if present for name in names]

    def encode(self, host: str, pieces: Mapping[str, np.ndarray]) -> Tensor:
        encoder, names = self.encoders[host], self.reads[host]
        kinds = [self.predictor.reader.kinds[name] for name in names]
        own = [pieces[name] for name in names]
        return encoder(*encoder_inputs(encoder, kinds, own, self.predictor.device)).float()

    @cached_property
    def features(self) -> dict[str, Tensor]:
        with torch.no_grad():
            return {host: self.encode(host, self.pieces) for host in self.encoders}

    def log_odds(self, host: str, features: Tensor) -> Tensor:
        """B log odds of the label, with B versions of one encoder's features and the rest as is."""
        count = len(features)
        joined = [
            features if name == host else self.features[name].repeat_interleave(count, dim=0)
            for name in self.encoders
        ]
        present = to_device(self._present.repeat(count, axis=0), self.predictor.device)
        logits = self.predictor.network.readout(joined, present)[self._task]
        others = [at for at in range(logits.shape[1]) if at != self._label]
        return logits[:, self._label] - logits[:, others].logsumexp(dim=1)
