"""Read a study file, apply overrides, and check every setting that it could draw."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ruamel.yaml import YAML, YAMLError
from upath import UPath

from plica.errors import StudyError
from plica.storage import Location, locate
from plica.study.schema import Study
from plica.study.section import validate
from plica.study.space import Point, variants

MAX_BYTES = 1_000_000
MAX_VALUES = 5_000
MAX_DEPTH = 30

Overrides = Iterable[str] | Mapping[str, Any]
"""`KEY=VALUE` strings with YAML values, or values by dotted key."""


@dataclass(frozen=True)
class Source:
    """Where an input comes from. All trials agree on it, so that they score the same cases."""

    kind: str
    column: str
    start: str | None
    end: str | None
    optional: bool
    is_file: bool = True


@dataclass(frozen=True)
class StudyFile:
    study: Study
    path: UPath
    manifest: UPath

    @cached_property
    def variants(self) -> list[Point]:
        return variants(self.study)

    @cached_property
    def sources(self) -> dict[str, Source]:
        specs: dict[str, list[Any]] = {}
        for point in self.variants:
            for name, spec in point.settings.inputs.items():
                specs.setdefault(name, []).append(spec)
        return {name: source_of(name, options) for name, options in specs.items()}

    @property
    def may_flip(self) -> bool:
        return any(point.settings.training.flip != "none" for point in self.variants)

    @property
    def trained_tasks(self) -> list[str]:
        trained = {task for point in self.variants for task in point.settings.weights}
        return [task for task in self.study.tasks if task in trained]


def load_study(
    path: Location, *, data: Location | None = None, overrides: Overrides = ()
) -> StudyFile:
    """`data` replaces the manifest, and is relative to the working folder."""
    path = locate(path)
    try:
        tree = overridden(_read(path), overrides)
        if data is not None:
            _override(tree, "data.manifest", str(locate(data)))
        study = validate(Study, {key: value for key, value in tree.items() if value is not None})
        variants(study, inapplicable=True)
        loaded = StudyFile(study, path, beside(path, study.data.manifest))
        _check_whole(loaded)
    except StudyError as error:
        lines = str(error).splitlines()
        raise StudyError("\n".join(f"{path.name}: {line}" for line in lines)) from None
    return loaded


def overridden(tree: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    for key, value in _pairs(overrides):
        _override(tree, key, value)
    return tree


def beside(file: UPath, reference: str) -> UPath:
    """A path or URL that `file` names, which is relative to `file` unless it is absolute."""
    stands_alone = "://" in reference or reference.startswith(("/", "~"))
    return locate(reference if stands_alone else file.parent / reference)


def _read(path: UPath) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise StudyError("is over 1 MB, so it is not a study file")
        tree = _parse(path.read_text("utf-8-sig"))
    except OSError as error:
        raise StudyError(f"cannot read {path}: {error.strerror or 'no such file'}") from None
    except UnicodeDecodeError:
        raise StudyError("is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(tree, dict):
        raise StudyError("should hold the keys name, data, inputs and tasks")
    return tree


def _parse(text: str) -> Any:
    try:
        tree = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "cannot be parsed"
        raise StudyError(
            f"{f'line {mark.line + 1}: ' if mark else ''}bad YAML: {problem}"
        ) from None
    budget = iter(range(MAX_VALUES))

    def copy(node: Any, depth: int) -> Any:
        """Without aliases, so that an override changes one place only."""
        if next(budget, None) is None or depth > MAX_DEPTH:
            raise StudyError(f"holds over {MAX_VALUES} values, or over {MAX_DEPTH} levels")
        if isinstance(node, dict):
            return {str(key): copy(value, depth + 1) for key, value in node.items()}
        if isinstance(node, list):
            return [copy(item, depth + 1) for item in node]
        return node if isinstance(node, int | float | None) else str(node)

    return copy(tree, 0)


def _pairs(overrides: Overrides) -> Iterable[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        yield from overrides.items()
        return
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or not key:
            raise StudyError(f"--set {override}: write KEY=VALUE, as in search.trials=8")
        try:
            yield key.strip(), _parse(value)
        except StudyError as error:
            raise StudyError(f"--set {key}: {error}") from None


def _override(tree: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key; null removes it."""
    *parents, last = key.split(".")
    for parent in parents:
        if tree.get(parent) is None:
            tree[parent] = {}
        tree = tree[parent]
        if not isinstance(tree, dict):
            raise StudyError(f"--set {key}: {parent} is a value, not a block of keys")
    if value is None:
        tree.pop(last, None)
    else:
        tree[last] = value


def source_of(name: str, specs: list[Any]) -> Source:
    places = {
        (spec.kind, spec.column, getattr(spec, "start", None), getattr(spec, "end", None))
        for spec in specs
    }
    if len(places) > 1:
        raise StudyError(
            f"inputs.{name}: kind, column, start and end must be the same in every trial. "
            "Give each its own input, and search model.inputs."
        )
    optional = all(spec.modality_dropout > 0 for spec in specs)
    return Source(*places.pop(), optional, specs[0].is_file)


def _check_whole(loaded: StudyFile) -> None:
    study = loaded.study
    kinds = {source.kind for source in loaded.sources.values()}
    if not loaded.trained_tasks:
        raise StudyError("tasks: every weight is 0, so nothing would train")
    task = study.search.metric.rpartition("/")[0]
    if task and task not in loaded.trained_tasks:
        raise StudyError(f"search.metric: {task} has weight 0, so it is never scored")
    if study.mirror and loaded.may_flip and "text" in kinds:
        raise StudyError(
            "tasks: `mirror` would swap a label's side but not its report's. "
            "Set training.flip to none."
        )
