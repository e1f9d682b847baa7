"""The kinds of input. Each is one module, from a file's bytes to an encoder's batch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plica.kinds.kind import Kind
    from plica.study.inputs import Input


def kind_of(spec: "Input") -> "Kind":
    kind: type[Kind] = getattr(import_module(f"plica.kinds.{spec.kind}"), spec.kind.title())
    return kind(spec)
