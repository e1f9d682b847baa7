"""Explanations as a folder: pictures, their numbers, and a page that shows both."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

from upath import UPath

from plica.errors import InputError
from plica.inference.cases import Request
from plica.inference.explain import chosen_task, explain
from plica.inference.explain.means import MeanMaps
from plica.inference.predictor import Predictor
from plica.storage import Location, locate, write_atomically, write_json
from plica.templates import templates

PAGE = "explanations.html"
NUMBERS = "explanations.json"


def explain_cases(
    predictor: Predictor, requests: Sequence[tuple[str, Request]], out: Location, task: str | None
) -> Iterator[dict[str, Any]]:
    """For each titled request, its explanation with the pictures' file names, or an `error`."""
    folder, task = _folder(out), chosen_task(predictor, task)
    cases = []
    for number, (title, request) in enumerate(requests, 1):
        try:
            case = explain(predictor, predictor.reader.read(request), task).as_json()
        except InputError as error:
            case = {"error": str(error)}
        for heat in case.get("explanation", {}).get("maps", ()):
            _save_pictures(heat, folder, f"case{number}-{heat['input']}-{heat['example']}")
        cases.append((title, case))
        yield case
    write_json(folder / NUMBERS, [case for _, case in cases])
    _write_page(folder, predictor, cases=cases, means=[])


def explain_table(
    predictor: Predictor, requests: Sequence[Request | InputError], out: Location, task: str | None
) -> dict[str, Any]:
    """The mean map of the cases that are given each label, and the errors of unreadable ones."""
    folder, task = _folder(out), chosen_task(predictor, task)
    means, errors = MeanMaps(), []
    for request in requests:
        try:
            if isinstance(request, InputError):
                raise request
            means.add(explain(predictor, predictor.reader.read(request), task, words=False))
        except InputError as error:
            errors.append(str(error))
    described = means.as_json()
    if not described:
        raise InputError(errors[0] if errors else "this model has no input with a map to average")
    for mean in described:  # numbered, because a label need not be a legal file name
        number = predictor.record.classes[task].index(mean["label"])
        _save_pictures(mean, folder, f"mean-{mean['input']}-class{number}")
    result = {"task": task, "means": described, "errors": errors}
    write_json(folder / NUMBERS, result)
    _write_page(folder, predictor, cases=[], means=described)
    return result


def _folder(out: Location) -> UPath:
    folder = locate(out)
    if folder.is_file():
        raise InputError(f"--out {folder} is a file. Name a folder.")
    return folder


def _save_pictures(entry: dict[str, Any], folder: UPath, stem: str) -> None:
    """Write the entry's data URLs as files, whose names take their place."""
    for key in entry.keys() & {"picture", "animation"}:
        suffix, _, content = entry[key].removeprefix("data:image/").partition(";base64,")
        entry[key] = f"{stem}.{suffix}"
        write_atomically(folder / entry[key], base64.b64decode(content))


def _write_page(folder: UPath, predictor: Predictor, **parts: Any) -> None:
    environment = templates("plica.inference.explain", ".")
    page = environment.get_template("page.html").render(model=predictor.identity, **parts)
    write_atomically(folder / PAGE, page.encode(errors="replace"))
