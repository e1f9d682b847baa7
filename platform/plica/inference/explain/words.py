"""A word's weight is the log odds that the label loses when the word is left out."""

import re
from dataclasses import dataclass

import numpy as np
import torch

from plica.inference.explain.probe import Probe

MOST_PARTS = 96
"""A longer report is weighed a few words at a time."""
_BATCH = 16
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:[-'.][^\W{_UNSPACED}]+)*")


@dataclass(frozen=True)
class Wording:
    input: str
    words: list[tuple[str, float]]
    """Stretches of text with their weights. Joined, they are the report after its `mask`."""


@torch.no_grad()
def weigh_words(probe: Probe, name: str) -> Wording:
    host = next(host for host, names in probe.reads.items() if name in names)
    report = probe.pieces[name][0]
    read = report
    if tokens := getattr(probe.encoders[host], "tokens", None):
        # Or leaving a word out would bring in one from beyond the model's limit.
        read = report[: max(end for _, end in tokens(report))]
    spans = [word.span() for word in _WORD.finditer(read)]
    step = max(1, -(-len(spans) // MOST_PARTS))
    spans = [(spans[at][0], spans[at : at + step][-1][1]) for at in range(0, len(spans), step)]
    versions = [read, *(" ".join((read[:start] + read[end:]).split()) for start, end in spans)]

    odds = []
    for first in range(0, len(versions), _BATCH):
        texts = np.array(versions[first : first + _BATCH], dtype=object)
        pieces = {own: probe.pieces[own].repeat(len(texts), axis=0) for own in probe.reads[host]}
        odds += probe.log_odds(host, probe.encode(host, pieces | {name: texts})).tolist()

    words, done = [], 0
    for (start, end), without in zip(spans, odds[1:], strict=True):
        words += [(report[done:start], 0.0), (report[start:end], odds[0] - without)]
        done = end
    return Wording(name, [word for word in [*words, (report[done:], 0.0)] if word[0]])
