"""Predict many cases, in order, decoding some while the model runs on others."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from plica.data.cells import Cell, Problems
from plica.data.decoded import UnreadableRows
from plica.errors import InputError
from plica.inference.cases import Case, Request
from plica.inference.predictor import Predictor
from plica.inference.timeline import Footage, timeline

_CASES_AT_ONCE = 32
_ACCELERATED_FROM = 512
"""Cases after which an export to ONNX is likely to repay its seconds."""

T = TypeVar("T")


def answer_all(
    predictor: Predictor, requests: Iterable[Request | InputError]
) -> Iterator[dict[str, Any]]:
    """An answer for each request, or `{"error": ...}` in its place."""
    for number, chunk in enumerate(_decoded(predictor.read, requests)):
        if number == _ACCELERATED_FROM // _CASES_AT_ONCE:
            predictor.accelerate()
        good = [case for case in chunk if isinstance(case, Case)]
        answers = iter(predictor.answers(good) if good else ())
        for case in chunk:
            if isinstance(case, Footage):
                yield _timeline_or_error(predictor, case)
            else:
                yield next(answers) if isinstance(case, Case) else {"error": str(case)}


def predict_cells(predictor: Predictor, cells: Mapping[str, list[Cell]]) -> dict[str, np.ndarray]:
    """For each task, rows x classes, uncalibrated. One error lists every unreadable row."""
    names = list(predictor.reader.kinds)
    rows = zip(*(cells[name] for name in names), strict=True)
    parts, problems = [], Problems()
    requests = (dict(zip(names, row, strict=True)) for row in rows)
    for number, chunk in enumerate(_decoded(predictor.reader.read, requests)):
        placed = enumerate(chunk, number * _CASES_AT_ONCE)
        problems |= {at: [str(case)] for at, case in placed if isinstance(case, InputError)}
        if not problems:
            parts.append(predictor.probabilities([c for c in chunk if isinstance(c, Case)]))
    if problems:
        raise UnreadableRows(problems)
    return {task: np.concatenate([p[task] for p in parts], dtype=np.float32) for task in parts[0]}


def _timeline_or_error(predictor: Predictor, footage: Footage) -> dict[str, Any]:
    try:
        return timeline(predictor, footage)
    except InputError as error:
        return {"error": str(error)}


def _decoded(
    decode: Callable[[Request], T], requests: Iterable[Request | InputError]
) -> Iterator[list[T | InputError]]:
    def read(request: Request | InputError) -> T | InputError:
        try:
            return request if isinstance(request, InputError) else decode(request)
        except InputError as error:
            return error

    waiting = iter(requests)
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        ahead = [pool.submit(read, request) for request in islice(waiting, _CASES_AT_ONCE)]
        while ahead:
            chunk = [future.result() for future in ahead]
            ahead = [pool.submit(read, request) for request in islice(waiting, _CASES_AT_ONCE)]
            yield chunk
