"""Search, validate and serve models of the larynx and voice on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plica.errors import ClusterError, InputError, PlicaError, StudyError, TrainingError

if TYPE_CHECKING:
    from plica import media
    from plica.inference.predictor import load
    from plica.models.encoder import Encoder
    from plica.workflows.sweep import sweep

__version__ = "0.1.0"
__all__ = [
    "ClusterError",
    "Encoder",
    "InputError",
    "PlicaError",
    "StudyError",
    "TrainingError",
    "load",
    "media",
    "sweep",
]

# Imported on first use: torch and Ray take seconds.
_HOMES = {
    "Encoder": "plica.models.encoder",
    "load": "plica.inference.predictor",
    "sweep": "plica.workflows.sweep",
}


def __getattr__(name: str) -> Any:
    if name == "media":
        return import_module("plica.media")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'plica' has no attribute {name!r}")
