"""Errors that a user can mend. The command line prints them without a traceback and exits 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class PlicaError(Exception):
    """A mistake whose message names the file, row or key, and the mend."""


class InputError(PlicaError):
    """A recording, report or table cannot be read."""


class StudyError(PlicaError):
    """The study asks for something invalid."""


class ClusterError(PlicaError):
    """The cluster cannot do what was asked."""


class TrainingError(PlicaError):
    """A trial diverged or ran out of memory, or none finished."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them."""
    words = list(known)
    nearest = get_close_matches(word, words, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Use one of: {', '.join(words)}."
