"""Train one trial's model on any rows. What the folds share is loaded once."""

import copy

import numpy as np
import torch

from plica.data.cache import Cache
from plica.data.cohort import Cohort
from plica.hardware import best_device, place, uses_bf16
from plica.models.build import build_encoder
from plica.models.encoder import Encoder
from plica.models.network import Network, StoredFeatures
from plica.models.readout import Readout, Standardiser
from plica.stats.names import History
from plica.study.settings import Settings
from plica.training.checkpoint import Checkpoint
from plica.training.feed import Examples, Feed
from plica.training.group import Group
from plica.training.loop import fit, predict_rows
from plica.training.streams import FeatureStream, Treatment

_EXAMPLES_TO_STANDARDISE = 4096


class Learner:
    def __init__(self, cohort: Cohort, settings: Settings, cache: Cache) -> None:
        self.settings = settings
        self.device = best_device()
        self.group = Group()
        self.feed = Feed(cohort, settings, cache, self.device)
        self.classes = {task: len(cohort.classes[task]) for task in settings.weights}
        self.shapes: list[tuple[int, ...]] = []
        """Of each encoder's features."""
        self._untrained: dict[int, list[Encoder]] = {}

    def train(
        self, rows: np.ndarray, seed: int, checkpoint: Checkpoint | None = None
    ) -> tuple[Network, History]:
        examples = self.feed.labelled_examples(rows)
        network = self.new_network(examples, seed)
        return network, fit(network, self.feed, examples, seed, self.group, checkpoint)

    def predict(self, network: Network, rows: np.ndarray) -> dict[str, np.ndarray]:
        return predict_rows(network, self.feed, rows, self.group)

    def new_network(self, examples: Examples, seed: int) -> Network:
        if seed not in self._untrained:
            self._untrained.clear()
            self._untrained[seed] = self._build_encoders(seed)
        torch.manual_seed(seed)
        readout = Readout(self.shapes, self.settings.model, self.classes)
        sample = examples[:: -(-len(examples) // _EXAMPLES_TO_STANDARDISE)]
        for at, stream in enumerate(self.feed.streams):
            given = sample[self.feed.present[sample.rows, at]]
            standardiser = readout.standardisers[at]
            if isinstance(stream, FeatureStream) and len(given):
                assert isinstance(standardiser, Standardiser)
                standardiser.fit(torch.from_numpy(stream.plain.take(given.rows, given.numbers)))
        encoders = [_copy_trainable(encoder) for encoder in self._untrained[seed]]
        bf16 = uses_bf16(self.settings.training.precision, self.device)
        return Network(encoders, readout.to(self.device), bf16)

    def standalone(self, network: Network) -> Network:
        """The trained network with its frozen encoders put back, to be bundled."""
        encoders = [
            self.feed.frozen(name).verified_encoder() if isinstance(own, StoredFeatures) else own
            for own, name in zip(network.encoders, self.settings.encoded, strict=True)
        ]
        return Network(encoders, network.readout)  # type: ignore[arg-type]

    @torch.no_grad()
    def _build_encoders(self, seed: int) -> list[Encoder]:
        torch.manual_seed(seed)
        encoders, first = [], np.zeros(1, int)
        self.shapes = []
        for spec, stream in zip(self.feed.specs, self.feed.streams, strict=True):
            encoder = StoredFeatures() if spec.adapt == "frozen" else build_encoder(spec)
            place(encoder.eval(), self.device)
            features = encoder(*stream.batch(encoder, first, first, Treatment()))
            self.shapes.append(tuple(features.shape[1:]))
            encoders.append(encoder)
        return encoders


def _copy_trainable(encoder: Encoder) -> Encoder:
    """A copy that shares the frozen weights, which under LoRA are nearly all of them."""
    frozen = {id(value): value for value in encoder.parameters() if not value.requires_grad}
    return copy.deepcopy(encoder, frozen)
