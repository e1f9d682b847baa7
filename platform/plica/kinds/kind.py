"""What plica needs to know about a kind of input."""

from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar

import numpy as np
import torch
from torch import Tensor

DRAWS = 8
"""Random numbers that an augmentation may use for each example."""


@dataclass(frozen=True)
class Recording:
    """One cell of a manifest, or one field of a request."""

    content: BinaryIO | str
    """An open file whose `name` errors quote, or the text of a report."""
    start: float | None = None
    end: float | None = None


class Kind:
    """Training, `predict` and the server all prepare an input through one of these."""

    decoding: ClassVar[set[str]]
    """The settings that `decode` reads. They key the cache."""

    def __init__(self, spec: Any) -> None:
        self.spec = spec
        self.is_file: bool = spec.is_file

    def decode(self, recording: Recording, *, training: bool) -> np.ndarray:
        """The recording's pieces, along axis 0: one for most kinds, one per window for voice.

        With `training`, a piece may hold more for `batch` to choose from. `batch` without draws
        must give the same tensor either way.
        """
        raise NotImplementedError

    def blank(self, *, training: bool) -> np.ndarray:
        """One piece, shaped like `decode`'s, that stands in for a missing input."""
        raise NotImplementedError

    def batch(self, pieces: np.ndarray, device: torch.device, draws: Tensor | None = None) -> Any:
        """Pieces as an `Encoder` takes them, on `device`.

        `draws` (B x DRAWS, uniform in [0, 1), on `device`) asks for augmentation and is its only
        source of chance, so an example is treated alike whichever worker gets it.
        """
        raise NotImplementedError

    def mirror(self, batch: Any, chosen: Tensor) -> Any:
        """The batch with left and right swapped in the chosen examples (B booleans)."""
        return batch

    @property
    def augments(self) -> bool:
        """Whether draws change anything."""
        return False
