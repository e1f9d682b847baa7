"""The same recording, or nearly, under two subjects."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from plica.audit.measured import of_pieces
from plica.audit.signatures import picture_detail, voice_detail
from plica.data.cache import Cache
from plica.data.cohort import Cohort
from plica.study.inputs import Input

ALIKE = {"image": 0.8, "video": 0.7, "audio": 0.65}
"""The correlation between two signatures from which they are one recording."""
_LEAF = 1024
_TREES = 16
_ENOUGH_FOR_TYPICAL = 8
_PAIRS_QUOTED, _PAIRS_KEPT = 5, 200

Pair = tuple[int, int]


def find_duplicates(
    name: str, spec: Input, cohort: Cohort, lines: np.ndarray, cache: Cache
) -> Iterator[dict[str, Any]]:
    cells, subjects = cohort.cells[name], pd.factorize(cohort.subjects)[0]
    digests = np.array([cell.digest for cell in cells])
    _, firsts, file_of = np.unique(digests, return_index=True, return_inverse=True)
    copies = np.flatnonzero((subjects != subjects[firsts[file_of]]) & (digests != ""))
    exact = [(int(firsts[file_of[row]]), int(row)) for row in copies]

    distinct = np.sort(firsts[digests[firsts] != ""])
    detail = voice_detail if spec.kind == "audio" else picture_detail
    signatures = of_pieces(detail, spec, cells, cache)[distinct]
    found = close_pairs(signatures, subjects[distinct], ALIKE[spec.kind])
    near = [(int(distinct[one]), int(distinct[other])) for one, other in found]

    same = "the same file", "They are kept in one fold, but check whose recording it is."
    alike = (
        "nearly the same recording",
        "They can fall in different folds and inflate the score. Remove one of each pair, or "
        "give both the same subject.",
    )
    for pairs, (what, advice) in ((exact, same), (near, alike)):
        if pairs:
            listed = lines[np.array(pairs[:_PAIRS_KEPT])].tolist()
            quoted = "; ".join(f"{one} and {other}" for one, other in listed[:_PAIRS_QUOTED])
            more = f", and {len(pairs) - _PAIRS_QUOTED} more pairs" * (len(pairs) > _PAIRS_QUOTED)
            message = f"For {name}, different subjects have {what}: lines {quoted}{more}. {advice}"
            yield {
                "kind": "duplicate",
                "input": name,
                "column": spec.column,
                "exact": pairs is exact,
                "pairs": len(pairs),
                "lines": listed,
                "message": message,
            }


def close_pairs(signatures: np.ndarray, subjects: np.ndarray, alike: float) -> list[Pair]:
    """Each row with its likest row of another subject, where they correlate at `alike` or more."""
    if len(signatures) < 2:
        return []
    directions = _directions(signatures)
    best, partner = np.full(len(subjects), alike), np.full(len(subjects), -1)
    for rows in _neighbourhoods(directions):
        own = directions[rows]
        likeness = np.where(subjects[rows, None] == subjects[rows], -1, own @ own.T)
        better = likeness.max(axis=1) >= best[rows]
        best[rows[better]] = likeness[better].max(axis=1)
        partner[rows[better]] = rows[likeness[better].argmax(axis=1)]
    found = np.flatnonzero(partner >= 0)
    pairs = zip(found.tolist(), partner[found].tolist(), strict=True)
    return sorted({(min(pair), max(pair)) for pair in pairs})


def _directions(signatures: np.ndarray) -> np.ndarray:
    """Unit vectors, without what most rows share, such as an endoscope's rim or a caption."""
    blank = np.ptp(signatures, axis=1) < 1e-3
    sample = signatures[:: -(-len(signatures) // _LEAF)]
    own = signatures - np.median(sample, axis=0) * (len(sample) >= _ENOUGH_FOR_TYPICAL)
    own[blank] = 0
    own /= np.sqrt(np.einsum("ij,ij->i", own, own)[:, None] + 1e-12)
    return own


def _neighbourhoods(directions: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of rows, so that two close rows very likely share one: the leaves of random trees.

    Comparing all pairs would take quadratic time.
    """
    depth = max(0, int(np.ceil(np.log2(len(directions) / _LEAF))))
    random = np.random.default_rng(0)
    for _ in range(_TREES if depth else 1):
        leaves = [np.arange(len(directions))]
        axes = random.standard_normal((depth, directions.shape[1]), np.float32)
        for heights in axes @ directions.T:
            ordered = (rows[np.argsort(heights[rows])] for rows in leaves)
            leaves = [half for rows in ordered for half in np.array_split(rows, 2)]
        yield from leaves
