"""What every block of the study file has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from plica.errors import suggest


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
