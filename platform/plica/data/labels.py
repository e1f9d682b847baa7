"""Turn a column of labels into classes, however each was typed."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from plica.data.table import loosely
from plica.errors import StudyError, suggest
from plica.stats.cases import MASKED
from plica.study.schema import Task

MAX_CLASSES = 100
_NEGATIVE = re.compile(
    r"0|absent|benign|controls?|false|healthy|n|neg(ativ|ative)?|nein|normal|other"
    r"|non.*|not?( .*)?|良性|正常|阴性|否|无|非.*|정상"
)
_POSITIVE = re.compile("cancer|carcinoma|malignant|恶性|악성")
_WHOLE_DECIMAL = r"^(\d+)[.,]0+$"
# What R and spreadsheets write in an empty cell. `None` is left alone: it is a real finding.
_MAY_MEAN_EMPTY = {"na", "n/a", "#n/a", "nan", "null", "?"}


def label_key(text: str) -> str:
    """Equal for `Benign` and `benign.`, and for `1` and a spreadsheet's `1.0`."""
    return re.sub(_WHOLE_DECIMAL, r"\1", loosely(text).removesuffix("."))


def one_spelling(cells: pd.Series) -> pd.Series:
    """Each cell in the commonest spelling of its value."""
    counts = cells.value_counts()
    spellings: dict[str, str] = {}
    for text in sorted(counts.index, key=lambda text: (-counts[text], text.swapcase())):
        spellings.setdefault(label_key(text), re.sub(_WHOLE_DECIMAL, r"\1", " ".join(text.split())))
    return cells.map({text: spellings[label_key(text)] for text in counts.index})


def find_classes(cells: pd.Series, name: str, task: Task) -> list[str]:
    """In alphabetical order, except that the positive one of two comes last."""
    labels = one_spelling(cells)
    counts = labels[labels != ""].value_counts()
    classes = sorted(counts.index, key=label_key)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise StudyError(
            f"tasks.{name}: a task needs 2 to {MAX_CLASSES} classes, but the column "
            f"{task.column!r} has {len(classes)}: {', '.join(classes[:5]) or 'it is empty'}"
        )
    for label in classes:
        if label_key(label) in _MAY_MEAN_EMPTY:
            raise StudyError(
                f"tasks.{name}: line {labels.index[labels == label][0]} has the label {label!r}. "
                "Empty those cells if the label is unknown, or give that class another name."
            )
    if len(classes) > 2:
        if task.positive is not None or task.sensitivity is not None:
            raise StudyError(
                f"tasks.{name}: `positive` and `sensitivity` need two classes, but "
                f"{task.column!r} has {', '.join(classes)}. Mend the labels, or use data.where."
            )
        return classes
    if task.positive is None:
        return sorted(classes, key=lambda label: (_leaning(label_key(label)), -counts[label]))
    if label_key(task.positive) not in map(label_key, classes):
        raise StudyError(
            f"tasks.{name}.positive: no label {task.positive!r}. {suggest(task.positive, classes)}"
        )
    return sorted(classes, key=lambda label: label_key(label) == label_key(task.positive or ""))


def _leaning(key: str) -> int:
    return bool(_POSITIVE.fullmatch(key)) - bool(_NEGATIVE.fullmatch(key))


def encode(cells: pd.Series, classes: list[str]) -> np.ndarray:
    """Each cell's position among the classes; MASKED where it is empty or not one of them."""
    positions = {label_key(label): at for at, label in enumerate(classes)}
    found = {text: positions.get(label_key(text), MASKED) for text in cells.unique()}
    return cells.map(found).to_numpy(np.int64)


def mirrored_classes(name: str, classes: list[str], mirror: Mapping[str, str]) -> np.ndarray:
    """For each class, the class that a horizontal flip turns it into."""
    swaps = {label_key(word): label_key(other) for word, other in mirror.items()}
    words = "|".join(re.escape(word) for word in sorted(swaps, key=len, reverse=True))
    keys = [label_key(label) for label in classes]
    if not swaps:
        return np.arange(len(keys))
    flipped = [re.sub(rf"(?<![a-z])({words})(?![a-z])", lambda m: swaps[m[1]], k) for k in keys]
    for label, twin in zip(classes, flipped, strict=True):
        if twin not in keys:
            raise StudyError(
                f"tasks.{name}: a flip turns {label!r} into {twin!r}, which no row has. "
                "Add such rows, or set training.flip to none."
            )
    return np.array([keys.index(twin) for twin in flipped])
