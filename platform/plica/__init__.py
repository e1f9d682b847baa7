"""Search, validate and serve models of the larynx and voice on Ray."""

from plica.errors import ClusterError, InputError, PlicaError, StudyError

__all__ = ["ClusterError", "InputError", "PlicaError", "StudyError"]
