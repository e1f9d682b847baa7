"""Guess what each column of a table is for."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from upath import UPath

from plica.audit import names
from plica.data.cells import read_cells
from plica.data.labels import one_spelling
from plica.data.table import to_numbers
from plica.errors import InputError
from plica.media import properties
from plica.study.load import Source

_SUFFIXES = {
    "image": "jpg jpeg png tif tiff bmp webp ppm pgm jp2 gif",
    "video": "mp4 avi mov mkv webm mpg mpeg m4v wmv mts m2ts ts flv 3gp ogv mxf dv",
    "audio": "wav mp3 m4a flac ogg opus aac wma aif aiff amr caf",
}
_KIND_OF_SUFFIX = {suffix: kind for kind, own in _SUFFIXES.items() for suffix in own.split()}
_LABEL = frozenset({"label", "target", "标签"})
_REPORT = frozenset({"report", "text", "note", "notes", "impression", "description", "报告"})
_NOT_INPUT = frozenset({"mask", "masks", "seg", "segmentation", "gt", "annotation", "annotations"})
_NOT_INPUT |= {"url", "doi", "license", "licence", "address"}
_AFTER_DIAGNOSIS = frozenset({"path", "treatment", "therapy", "plan", "follow", "discharge"})
_EXAMINATION = frozenset({"exam", "examination", "visit", "session", "encounter"})
_SAMPLE = 20
_FEWEST_REPORTS = 10
_MOST_CLASSES = _MOST_GROUPS = 20


@dataclass(frozen=True)
class Guesses:
    inputs: dict[str, str]
    """The kind of each column of recordings or reports."""
    subject: str
    labels: list[str]
    """The likeliest first."""
    subgroups: list[str]
    examinations: list[str]


def guess_columns(
    table: pd.DataFrame, path: UPath, subject: str | None, label: str | None
) -> Guesses:
    columns = [str(name) for name in table]
    media = _media(table, columns, path)
    subject = subject or _subject(table, [name for name in columns if name not in media], path)
    rest = [name for name in columns if name not in {*media, subject, label}]
    inputs = _without_sources(media, table)
    inputs |= {name: "text" for name in rest if _is_report(name, table[name])}
    if not inputs:
        raise InputError(
            f"{path.name}: no column holds reports, or the paths of pictures, videos or sounds "
            f"that exist. Paths are absolute, or relative to {path.parent}."
        )
    rest = [name for name in rest if name not in inputs]
    labels = [*filter(None, [label]), *_labels(table, rest)]
    if not labels:
        raise InputError(
            f"{path.name}: no column looks like a label, with 2 to {_MOST_CLASSES} classes. "
            "Name it with --label COLUMN."
        )
    if not label and len(labels) > 1 and not any(_evidence(labels[0])):
        raise InputError(
            f"{path.name}: no column's name says that it is the label. Name it with "
            f"--label COLUMN: perhaps one of {', '.join(labels)}."
        )
    subgroups = [name for name in rest if name != labels[0] and _is_subgroup(name, table[name])]
    examinations = [
        name
        for name in rest
        if names.suggests(name, _EXAMINATION) and _count(table[name]) < len(table)
    ]
    examinations += [name for name in media if name not in inputs]
    return Guesses(inputs, subject, labels, subgroups, examinations)


def _media(table: pd.DataFrame, columns: list[str], path: UPath) -> dict[str, str]:
    media, lost = {}, []
    for column in columns:
        filled = table[table[column] != ""]
        kinds = filled[column].str.lower().str.extract(r"\.(\w+)$")[0].map(_KIND_OF_SUFFIX)
        if kinds.count() > len(filled) / 2 and not names.suggests(column, _NOT_INPUT):
            named = str(kinds.mode()[0])
            if kind := _kind_of_files(filled[kinds == named], column, named, path):
                media[column] = kind
            else:
                lost.append(column)
    if lost and not media:
        raise InputError(
            f"{path.name}: the files in column {lost[0]!r} were not found. Paths are absolute, "
            f"or relative to {path.parent}. Mend them, or remove the column."
        )
    return media


def _without_sources(media: dict[str, str], table: pd.DataFrame) -> dict[str, str]:
    """In a table of frames, the video that several rows share says where they came from."""
    stills = max((table[c].nunique() for c, kind in media.items() if kind == "image"), default=0)
    return {c: k for c, k in media.items() if k != "video" or 2 * table[c].nunique() > stills}


def _kind_of_files(sample: pd.DataFrame, column: str, kind: str, path: UPath) -> str | None:
    sample = sample.iloc[:: -(-len(sample) // _SAMPLE)]
    places = [
        c.value for c in read_cells(sample, Source(kind, column, None, None, False), path, {})
    ]
    if all("://" in place for place in places):
        return kind
    # A column of the names that files once had is no input.
    found = [place for place in places if "://" not in place and Path(place).is_file()]
    if not found:
        return None
    return "audio" if kind == "video" and _is_sound_only(found[0]) else kind


def _is_sound_only(file: str) -> bool:
    def holds(kind: str) -> bool:
        try:
            return bool(properties(file, kind))
        except InputError:
            return False

    return not holds("video") and holds("audio")


def _subject(table: pd.DataFrame, columns: list[str], path: UPath) -> str:
    """Only a name can tell: a row's or an examination's number would split a patient's rows."""
    allowed = names.SUBJECT | names.NUMBERING | {"code", "name", "key", "anon", "hash", "study"}
    found = [
        name
        for name in columns
        if names.suggests(name, names.SUBJECT)
        and all(word in allowed or not word.isascii() for word in names.words_of(name))
        and not names.suggests(name, names.CIRCUMSTANCE | names.DIAGNOSIS)
    ]
    if not found:
        raise InputError(
            f"{path.name}: no column's name says that it identifies the patient. Name it with "
            f"--subject COLUMN: one of {', '.join(columns)}. If the table has none, add one."
        )
    if len({tuple(pd.factorize(one_spelling(table[name]))[0]) for name in found}) > 1:
        raise InputError(
            f"{path.name}: {' and '.join(found)} divide the rows differently. "
            "Name the one that identifies the patient with --subject COLUMN."
        )
    return max(found, key=lambda name: names.suggests(name, names.NUMBERING))


def _is_report(name: str, cells: pd.Series) -> bool:
    filled = cells[cells != ""]
    if filled.nunique() < 2 or names.suggests(name, _NOT_INPUT | names.CIRCUMSTANCE):
        return False
    # Chinese and Japanese have no spaces, and about two characters a word.
    words = filled.str.count(" ") + 1 + filled.str.count("[\u3040-\u9fff]") / 2
    if names.suggests(name, names.DIAGNOSIS - {"findings"} | _AFTER_DIAGNOSIS):
        return False
    if names.suggests(name, _REPORT):
        return bool(words.median() >= 3)
    return bool(words.median() >= 8 and filled.nunique() >= _FEWEST_REPORTS)


def _labels(table: pd.DataFrame, columns: list[str]) -> list[str]:
    others = names.CIRCUMSTANCE | names.NUMBERING | _NOT_INPUT | _EXAMINATION | {"fold", "split"}

    def is_label(name: str) -> bool:
        named = _says_label(name) or names.suggests(name, names.DIAGNOSIS)
        plausible = not names.suggests(name, names.CIRCUMSTANCE if named else others)
        return plausible and 2 <= _count(table[name]) <= min(_MOST_CLASSES, max(len(table) / 2, 2))

    return sorted(filter(is_label, columns), key=_evidence, reverse=True)


def _says_label(name: str) -> bool:
    """`class_id` does, and `ASA class` does not."""
    is_class = set(names.words_of(name)) - names.NUMBERING - {"name"} == {"class"}
    return is_class or names.suggests(name, _LABEL)


def _evidence(name: str) -> list[bool]:
    """That a column of this name is the label, the strongest first."""
    words = names.words_of(name)
    return [
        _says_label(name),
        names.suggests(name, names.DIAGNOSIS),
        any(stem in word for stems in names.DISEASES for stem in stems for word in words),
        bool(words) and names.KIND_OF.issuperset(words),
    ]


def _is_subgroup(name: str, cells: pd.Series) -> bool:
    is_age = names.suggests(name, names.AGE)
    if is_age and to_numbers(cells[cells != ""]).notna().all():
        return _count(cells) > 1
    named = is_age or names.suggests(name, names.SEX | names.SITE | names.DEVICE)
    return named and 2 <= _count(cells) <= _MOST_GROUPS


def _count(cells: pd.Series) -> int:
    return one_spelling(cells[cells != ""]).nunique()
