"""A frame model given a video: an answer for every frame, and one verdict."""

import os
import re
from collections.abc import Generator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from itertools import islice
from threading import Event
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np
from PIL import Image as Pillow

from plica.data.cells import Cell, open_media
from plica.errors import InputError
from plica.inference.cases import CaseReader, Decoded, Request, as_file, as_list
from plica.kinds.image import Image
from plica.media import FLAWS, find_flaw, properties, stream_video
from plica.media.framing import WHOLE, Size, fit
from plica.media.source import name_of, peek

if TYPE_CHECKING:
    from plica.inference.predictor import Predictor

_FRAMES_AT_ONCE = 8
_JUDGED_SIDE = 512
# MP4 and MOV (but not the stills HEIC and AVIF), AVI, MKV and WebM, MPEG, WMV, FLV, Ogg, MXF, TS.
_VIDEO_START = re.compile(
    rb"....ftyp(?!hei[cx]|mif1|avif)|....(moov|mdat|wide|free)|RIFF....AVI |\x1a\x45\xdf\xa3"
    rb"|\0\0\1\xba|\x30\x26\xb2\x75|FLV\1|OggS|\x06\x0e\x2b\x34|(G(?!IF).{187}){3}|(....G.{187}){3}",
    re.DOTALL,
)


@dataclass(frozen=True)
class Footage:
    """A case with a video in place of a still. The video is not yet decoded."""

    name: str
    video: Any
    others: dict[str, Decoded]


def find_footage(reader: CaseReader, request: Request) -> Footage | None:
    values = {name: as_list(value) for name, value in request.items()}
    videos = [
        (name, value)
        for name, given in values.items()
        if isinstance(kind := reader.kinds.get(name), Image)
        for value in given
        if _is_video(kind, name, value)
    ]
    if not videos:
        return None
    name, video = videos[0]
    if len(videos) > 1 or any(len(given) > 1 for given in values.values()):
        raise InputError(f"with a video as {name!r}, give each other input once, and no video")
    others = {
        other: Decoded(reader.decode(other, values.get(other, [None])[0]))
        for other in (reader.kinds | values)
        if other != name
    }
    return Footage(name, video, others)


def timeline(
    predictor: "Predictor",
    footage: Footage,
    model: Executor | None = None,
    abandoned: Event | None = None,
) -> dict[str, Any]:
    """The verdict averages the frames that are not dark, glaring or blurred, like a case's rows.

    Frames are decoded here while the previous ones run on `model`. Only their answers are kept.
    """
    kind = cast(Image, predictor.reader.kinds[footage.name])
    marks: list[tuple[float, str | None]] = []
    parts: list[Future[dict[str, np.ndarray]]] = []
    with (
        _opened(kind, footage.name, footage.video) as file,
        closing(_frames(kind, file)) as frames,
        nullcontext(model) if model else ThreadPoolExecutor(1) as worker,
    ):
        while chunk := list(islice(frames, _FRAMES_AT_ONCE)):
            if abandoned and abandoned.is_set():
                raise TimeoutError
            if parts:
                parts[-1].result()
            marks += [(time, flaw) for time, flaw, _ in chunk]
            stills = [Decoded(pieces) for _, _, pieces in chunk]
            parts.append(worker.submit(_each_frame, predictor, footage, stills))
        tasks = predictor.record.classes
        each = {task: np.concatenate([part.result()[task] for part in parts]) for task in tasks}
        flaws = [flaw for _, flaw in marks]
        dropped: dict[str, int] = {flaw: flaws.count(flaw) for flaw in FLAWS}
        if None not in flaws:
            reasons = ", ".join(f"{count} {flaw}" for flaw, count in dropped.items())
            raise InputError(f"{name_of(file)}: no frame is informative: {reasons}.")
    used = np.array([flaw is None for flaw in flaws])
    [verdict] = predictor.describe({t: p[used].mean(axis=0)[None] for t, p in each.items()})
    return verdict | {
        "frames": {"used": int(used.sum()), **dropped},
        "timeline": [
            {"time": round(time, 4), "flaw": flaw, "tasks": answer["tasks"]}
            for (time, flaw), answer in zip(marks, predictor.describe(each), strict=True)
        ],
    }


def _each_frame(
    predictor: "Predictor", footage: Footage, stills: list[Decoded]
) -> dict[str, np.ndarray]:
    request: Request = {**footage.others, footage.name: stills}
    case = predictor.reader.read(request)
    return {
        task: values.reshape(len(stills), -1, values.shape[1]).mean(axis=1, dtype=np.float64)
        for task, values in predictor.example_probabilities(case).items()
    }


def _frames(
    kind: Image, file: BinaryIO
) -> Generator[tuple[float, str | None, np.ndarray], None, None]:
    size = _working_size(properties(file, "video"), kind.spec.shape)
    for time, frame in stream_video(file, size=size, crop=kind.spec.crop):
        still = fit(Pillow.fromarray(frame), WHOLE, kind.spec.shape)
        yield time, find_flaw(frame), kind.as_pieces(still)


def _working_size(video: dict[str, Any], shape: Size) -> Size | None:
    """A large frame is shrunk as it is decoded, to what the model and the flaw rules can use."""
    height, width = video["height"], video["width"]
    scale = max(_JUDGED_SIDE / max(height, width), 2 * shape[0] / height, 2 * shape[1] / width)
    return (round(height * scale), round(width * scale)) if scale < 1 else None


def _is_video(kind: Image, name: str, value: Any) -> bool:
    if value is None or value == "" or (isinstance(value, Cell) and not value.value):
        return False
    with _opened(kind, name, value) as file:
        return _VIDEO_START.match(peek(file, 0, 576)) is not None


def _opened(kind: Image, name: str, value: Any) -> AbstractContextManager[BinaryIO]:
    if isinstance(value, Cell | str | os.PathLike):
        return open_media(value.value if isinstance(value, Cell) else os.fspath(value))
    return nullcontext(as_file(kind, name, value))
