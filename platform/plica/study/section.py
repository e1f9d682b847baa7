"""What every block of the study file has in common."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from plica.errors import StudyError, suggest
from plica.study.distributions import NAMES


def _as_text(value: Any) -> Any:
    # `positive: 1` and `positive: true` name labels, which a manifest holds as text.
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# Names become folders, URL paths and form fields.
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, block: Any) -> Any:
        for key in block if isinstance(block, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return block


S = TypeVar("S", bound=Section)


def validate(section: type[S], block: Any) -> S:
    """The typed block, or a StudyError with a line for each key that is wrong."""
    try:
        return section.model_validate(block)
    except ValidationError as failure:
        problems: dict[str, list[str]] = {}
        for error in failure.errors():
            problems.setdefault(_key(error, block), []).append(_advice(error))
        lines = [
            f"{key}{': ' if key else ''}{'; or '.join(dict.fromkeys(advice))}"
            for key, advice in problems.items()
        ]
        raise StudyError("\n".join(lines)) from None


def _key(error: Any, block: Any) -> str:
    """The error's dotted key, without the names that pydantic gives to a union's members."""
    parts = []
    for part in error["loc"]:
        if isinstance(block, dict) and part in block:
            parts.append(str(part))
            block = block[part]
    if error["type"] == "missing" and isinstance(block, dict):
        parts.append(str(error["loc"][-1]))
    if parts[:1] == ["weights"] and len(parts) == 2:
        parts = ["tasks", parts[1], "weight"]
    return ".".join(parts)


def _advice(error: Any) -> str:
    value = error["input"]
    if isinstance(value, dict) and value.keys() & set(NAMES):
        return "cannot be searched: only inputs, model, training and task weights can"
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing":
            return "this key is required"
        case "union_tag_not_found" | "union_tag_invalid":
            return "needs a `kind` of image, video, audio or text"
        case "string_pattern_mismatch":
            return f"{value!r} is no name: use a letter, then letters, digits, - or _"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"should be a block of keys, not {value!r:.80}"
    return f"{error['msg'].removeprefix('Input ')}, not {value!r:.80}"
