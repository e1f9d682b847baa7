"""The settings of one trial: a study's searchable part, with every distribution drawn."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from plica.errors import suggest
from plica.study.inputs import AnyInput
from plica.study.section import Fraction, Name, Section


class ModelSettings(Section):
    inputs: Annotated[list[str], Field(min_length=1)] | None = None
    """The inputs that the model reads, for ablations. Default: all."""
    fusion: Literal["concatenate", "linear", "project"] = "concatenate"
    """`linear` adds a layer after concatenating; `project` first projects and L2-normalises."""
    width: PositiveInt = 512
    """Output width of the fusion's layers."""
    head: Literal["linear", "mlp"] = "linear"
    """`linear`, or `mlp` for two layers."""
    hidden: PositiveInt = 256
    """Hidden width of a two-layer head."""
    dropout: Fraction = 0.2
    """Dropout before each head's last layer."""


class TrainingSettings(Section):
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 10
    """Passes over the training folds. The scored fold never stops training early."""
    frozen_epochs: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """In place of `epochs` when every backbone is frozen, so that an epoch costs little."""
    batch_size: PositiveInt = 32
    """Examples in a step, over all workers."""
    lr: PositiveFloat = 3e-4
    """Peak learning rate of a fully trained backbone."""
    new_lr_scale: PositiveFloat = 5
    """LoRA, fusion and heads learn this many times faster."""
    weight_decay: NonNegativeFloat = 0.01
    """AdamW's decay of weight matrices. 0 gives plain Adam."""
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    """`cosine`, `linear` or `constant`: how the rate falls."""
    warmup: Fraction = 0.1
    """Share of the steps over which the rate rises."""
    hold: Fraction = 0.0
    """Share of the steps after which the rate starts to fall, if later than the warm-up."""
    floor: Fraction = 0.0
    """The final rate, as a share of the peak."""
    balance: bool = True
    """Weigh the loss so that each class of a task counts the same."""
    task_weights: dict[str, NonNegativeFloat] | None = None
    """All the tasks' weights at once, in place of each `weight`; `simplex` draws them uniformly."""
    augment: bool = True
    """Apply each input's `augment` settings."""
    flip: Literal["all", "sided", "none"] = "all"
    """With a `mirror`: flip `all` rows, the `sided` ones whose label changes, or `none`."""
    mixup: NonNegativeFloat = 0.0
    """Alpha of mixup's Beta distribution. 0 turns it off."""
    views: Annotated[int, Field(ge=1, le=64)] = 2
    """Versions of each example that a frozen backbone is run on, the plain one included."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`fp32`, `bf16`, or `auto` for bf16 where the hardware has it. Scoring is in fp32."""


class Settings(Section):
    inputs: Annotated[dict[Name, AnyInput], Field(min_length=1)]
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    weights: dict[str, NonNegativeFloat]
    """Each task's share of the loss. A trial holds only the positive ones, and they sum to 1."""

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name in self.model.inputs or ():
            if name not in self.inputs:
                raise ValueError(f"model.inputs: no input {name!r}. {suggest(name, self.inputs)}")
        for name, spec in self.inputs.items():
            hosts = [other for other in self.encoded if other != name]
            if spec.joins is not None and spec.joins not in hosts:
                raise ValueError(f"inputs.{name}.joins: no other input is named {spec.joins!r}")
        return self

    @property
    def encoded(self) -> dict[str, list[str]]:
        """For each input with an encoder, the inputs that the encoder reads: itself first."""
        return {
            name: [name, *(other for other, spec in self.inputs.items() if spec.joins == name)]
            for name, host in self.inputs.items()
            if host.joins is None
        }
