"""Stroboscopy videos to a manifest of their informative frames."""

import csv
import io
import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from PIL import Image
from upath import UPath

from plica.data.cells import folder_of, media_location, open_media
from plica.data.table import loosely, read_table
from plica.errors import InputError
from plica.media import FLAWS, find_flaw, stream_video
from plica.media.framing import Crop
from plica.storage import Location, locate, write_atomically, write_json

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
ADDED = ("path", "video", "time")


@dataclass(frozen=True)
class _Video:
    path: UPath
    name: str
    """As the user wrote it."""
    cells: dict[str, str]


def extract_frames(
    videos: Location | Sequence[Location],
    out: Location,
    *,
    column: str = "path",
    fps: float = 2.0,
    crop: Crop = "none",
    encoding: str = "utf-8",
) -> UPath:
    """Write the informative frames into `out`, and return the path of their manifest.

    `videos` is a manifest whose `column` holds the paths, or the videos themselves. Up to `fps`
    frames a second are examined. `out/summary.json` counts those kept and dropped, for each video.
    """
    if not fps > 0:
        raise InputError(f"fps must be above 0, not {fps:g}.")
    given = [videos] if isinstance(videos, str | os.PathLike | UPath) else list(videos)
    listed = _list_videos(given, column, encoding)
    folder = locate(out)
    manifest, summary = folder / "manifest.csv", folder / "summary.json"
    for result in (manifest, summary):
        if result.exists():
            raise InputError(f"{result} already exists. Choose a new folder, or delete it.")

    def extract(number: int) -> tuple[list[dict[str, str]], Counter[str]] | str:
        try:
            return _extract(listed[number], folder, f"frames/{number:05d}", fps, crop)
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(extract, range(len(listed))))
    if problems := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise InputError("\n".join([f"Cannot read {len(problems)} of the videos:", *problems]))
    extracted = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    rows = [row for own, _ in extracted for row in own]
    counts = _summarise(listed, [count for _, count in extracted])
    if not rows:
        reasons = ", ".join(f"{count} {flaw}" for flaw, count in counts["dropped"].items())
        raise InputError(f"No frame is informative: {reasons}.")
    write_atomically(manifest, _as_csv(rows))
    write_json(summary, counts)
    return manifest


def _list_videos(given: list[Location], column: str, encoding: str) -> list[_Video]:
    if not given:
        raise InputError("Name a manifest, or at least one video.")
    first = locate(given[0])
    if len(given) > 1 or first.suffix.lower() not in TABLES:
        # Taking each video for a subject would put one patient's two videos in different folds.
        return [_Video(locate(video), str(video), {"subject": ""}) for video in given]
    table = read_table(first, [column], encoding=encoding)
    for name in table.columns:
        if name != column and loosely(name) in ADDED:
            raise InputError(f"{first.name}: rename column {name!r}, which the new manifest needs.")
    if empty := [str(line) for line in table.index[table[column] == ""]]:
        raise InputError(f"{first.name}: {column!r} is empty on line {', '.join(empty)}.")
    videos = []
    for cells in table.to_dict("records"):
        name = cells.pop(column)
        videos.append(_Video(locate(media_location(name, folder_of(first))), name, cells))
    return videos


def _extract(
    video: _Video, folder: UPath, prefix: str, fps: float, crop: Crop
) -> tuple[list[dict[str, str]], Counter[str]]:
    rows, counts = [], Counter[str]()
    with open_media(str(video.path)) as file:
        for index, (time, frame) in enumerate(stream_video(file, crop=crop, max_fps=fps)):
            flaw = find_flaw(frame)
            counts[flaw or "kept"] += 1
            if flaw is None:
                path = f"{prefix}/{index:06d}.jpg"
                jpeg = io.BytesIO()
                Image.fromarray(frame).save(jpeg, "JPEG", quality=95, subsampling=0)
                write_atomically(folder / path, jpeg.getvalue())
                rows.append(
                    {"path": path, **video.cells, "video": video.name, "time": f"{time:.4f}"}
                )
    return rows, counts


def _summarise(videos: list[_Video], counts: list[Counter[str]]) -> dict[str, Any]:
    def tally(count: Counter[str]) -> dict[str, Any]:
        return {"kept": count["kept"], "dropped": {flaw: count[flaw] for flaw in FLAWS}}

    each = [{"video": v.name, **tally(count)} for v, count in zip(videos, counts, strict=True)]
    return {**tally(sum(counts, Counter())), "videos": each}


def _as_csv(rows: list[dict[str, str]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
