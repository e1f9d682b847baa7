"""Reports."""

import re
import unicodedata
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from plica.errors import InputError
from plica.kinds.kind import Kind, Recording
from plica.study.inputs import TextInput

MAX_CHARACTERS = 100_000


class Text(Kind):
    spec: TextInput
    decoding: ClassVar[set[str]] = {"mask"}

    def decode(self, recording: Recording, *, training: bool) -> np.ndarray:
        report = str(recording.content)
        if len(report) > MAX_CHARACTERS:
            raise InputError(f"the report is over {MAX_CHARACTERS:,} characters long")
        report = _tidied(report)
        # Removed, not replaced: a marker in its place would still give the diagnosis away.
        for word in sorted(map(_tidied, self.spec.mask), key=len, reverse=True):
            report = re.sub(_whole_word(word), " ", report, flags=re.IGNORECASE)
        return np.array([_tidied(report)], dtype=object)

    def blank(self, *, training: bool) -> np.ndarray:
        return np.array([""], dtype=object)

    def batch(
        self, pieces: np.ndarray, device: torch.device, draws: Tensor | None = None
    ) -> list[str]:
        return list(pieces)


def _tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _whole_word(word: str) -> str:
    """Matches `covid` in `COVID-19` too, and Chinese words, which have no spaces around them."""
    return rf"(?<![a-z]){re.escape(word)}[a-z0-9-]*" if word.isascii() else re.escape(word)
