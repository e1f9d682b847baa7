"""A user's own backbone, named as `file.py:function` or `package.module:function`."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any
from unittest.mock import patch

from plica.errors import InputError, PlicaError, StudyError
from plica.storage import digest, file_digest

_TRUST_VARIABLE = "PLICA_TRUST_CODE"
_BUNDLED_FILE = "backbone.py"


def is_own(backbone: str) -> bool:
    return re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", backbone) is not None


def own_source(backbone: str, folder: Path) -> Path:
    """The file that defines it. A relative one lies in `folder`."""
    home = backbone.rpartition(":")[0]
    if home.endswith(".py"):
        file = (folder / Path(home).expanduser()).resolve()
        if not file.is_file():
            raise StudyError(f"the backbone's file {file} does not exist")
        return file
    try:
        found = find_spec(home)
    except ModuleNotFoundError:
        found = None
    if found is None or found.origin is None:
        raise StudyError(f"no module {home!r} is installed. Install it, or name a .py file.")
    return Path(found.origin)


def anchored(backbone: str, folder: Path) -> str:
    """A name that means the same in every process."""
    home, _, function = backbone.rpartition(":")
    source = own_source(backbone, folder)
    return f"{source}:{function}" if home.endswith(".py") else backbone


def own_builder(backbone: str, assets: Path | None) -> Callable[..., Any]:
    """With `assets` the name comes from a bundle, which anyone may have written."""
    home, _, function = backbone.rpartition(":")
    is_file = home.endswith(".py")
    if assets is not None:
        require_trust([backbone])
        home = str(assets / _BUNDLED_FILE) if is_file else home
    source = own_source(f"{home}:{function}", Path())
    module = _run_file(source) if is_file else resolve_name(home)
    if not callable(builder := getattr(module, function, None)):
        raise StudyError(f"{home} has no function {function!r}")
    return builder


@contextmanager
def blamed_on(backbone: str) -> Iterator[None]:
    try:
        yield
    except PlicaError:
        raise
    except Exception as error:
        raise StudyError(f"Backbone {backbone!r} raised {error!r}") from error


def source_digests(backbones: Iterable[str]) -> dict[str, str]:
    return {name: file_digest(own_source(name, Path())) for name in backbones if is_own(name)}


def require_trust(backbones: Iterable[str]) -> None:
    backbone = next(filter(is_own, backbones), None)
    if backbone and os.environ.get(_TRUST_VARIABLE) != "1":
        raise InputError(
            f"this bundle runs code of its own, as its backbone {backbone}. "
            f"If you trust whoever made it, set {_TRUST_VARIABLE}=1."
        )


def trusting() -> AbstractContextManager[Any]:
    """For a bundle that a sweep has just made, or that was trusted by the process that sent it."""
    return patch.dict(os.environ, {_TRUST_VARIABLE: "1"})


def save_own_file(backbone: str, assets: Path) -> None:
    if is_own(backbone) and (home := backbone.rpartition(":")[0]).endswith(".py"):
        shutil.copyfile(home, assets / _BUNDLED_FILE)


def _run_file(file: Path) -> ModuleType:
    """Not imported, which would write bytecode into a bundle."""
    module = ModuleType(f"plica_backbone_{digest(str(file))}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
