"""Predict many cases, in order, decoding some while the model runs on others."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from plica.data.cells import Cell
from plica.errors import InputError
from plica.inference.cases import Case, Request
from plica.inference.predictor import Predictor

_CASES_AT_ONCE = 32


def answer_all(
    predictor: Predictor, requests: Iterable[Request | InputError]
) -> Iterator[dict[str, Any]]:
    """An answer for each request, or `{"error": ...}` in its place."""
    for chunk in _decoded(predictor, requests):
        good = [case for case in chunk if isinstance(case, Case)]
        answers = iter(predictor.answers(good) if good else ())
        for case in chunk:
            yield next(answers) if isinstance(case, Case) else {"error": str(case)}


def predict_cells(predictor: Predictor, cells: Mapping[str, list[Cell]]) -> dict[str, np.ndarray]:
    """For each task, rows x classes, uncalibrated. Every unreadable row is named in one error."""
    names = list(predictor.reader.kinds)
    rows = zip(*(cells[name] for name in names), strict=True)
    parts, errors = [], []
    for chunk in _decoded(predictor, (dict(zip(names, row, strict=True)) for row in rows)):
        errors += [str(case) for case in chunk if isinstance(case, InputError)]
        if not errors:
            parts.append(predictor.probabilities([c for c in chunk if isinstance(c, Case)]))
    if errors:
        raise InputError("\n".join(errors))
    return {task: np.concatenate([p[task] for p in parts], dtype=np.float32) for task in parts[0]}


def _decoded(
    predictor: Predictor, requests: Iterable[Request | InputError]
) -> Iterator[list[Case | InputError]]:
    def read(request: Request | InputError) -> Case | InputError:
        try:
            return request if isinstance(request, InputError) else predictor.reader.read(request)
        except InputError as error:
            return error

    waiting = iter(requests)
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        ahead = [pool.submit(read, request) for request in islice(waiting, _CASES_AT_ONCE)]
        while ahead:
            chunk = [future.result() for future in ahead]
            ahead = [pool.submit(read, request) for request in islice(waiting, _CASES_AT_ONCE)]
            yield chunk
