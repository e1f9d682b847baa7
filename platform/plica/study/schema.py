"""The parts of a study that all its trials share."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from plica.errors import suggest
from plica.stats.names import SEARCH_METRICS
from plica.study.section import Name, Section, Text

Share = Annotated[float, Field(gt=0, lt=1)]
FoldCount = Annotated[int, Field(ge=2, le=1000)]
Texts = Annotated[list[Text], BeforeValidator(lambda one: one if isinstance(one, list) else [one])]


class Range(Section):
    min: float | None = None
    max: float | None = None


class Data(Section):
    manifest: str
    """A CSV, XLSX or Parquet table, relative to the study file. Media paths are relative to it."""
    subject: Text
    """The column that says who each row belongs to."""
    case: Text | None = None
    """A column whose rows are averaged and scored as one, such as an examination's frames."""
    stratify: Texts = Field(default_factory=list)
    """Columns to balance over the folds, beside the labels."""
    subgroups: Texts = Field(default_factory=list)
    """Columns whose groups are reported separately."""
    where: dict[Text, Range | Texts] = Field(default_factory=dict)
    """Keep the rows whose column has this value, one of these, or lies in `{min, max}`."""
    encoding: str = "utf-8"
    """The encoding of a CSV manifest."""
    sheet: Text | None = None
    """The sheet of an XLSX manifest that has several."""
    bad_rows: Literal["stop", "drop"] = "stop"
    """`stop` at rows that cannot be read, or `drop` them. The report counts dropped rows."""


class Task(Section):
    column: Text
    """The column of labels. An empty cell masks this task for that row."""
    positive: Text | None = None
    """Of two classes, the one to detect. Default: as names like 'normal' imply, else the rarer."""
    weight: Any = 1.0
    """This task's share of the loss. It can be searched."""
    mirror: dict[Text, Text] | None = None
    """Words in labels that a horizontal flip swaps, in every task. `{}` allows flips alone."""
    sensitivity: Share | None = None
    """Choose the threshold that reaches this sensitivity. Default: the likelier class."""


class TestColumn(Section):
    column: Text
    value: Text = "test"


class Validation(Section):
    folds: FoldCount = 5
    """Folds of subjects."""
    seed: NonNegativeInt = 0
    """Seeds the folds, the sampler and training."""
    column: Text | None = None
    """A column of ready-made folds."""
    holdout: Share | None = None
    """Validate on this share of all subjects, once, in place of folds."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    """Validate this many times, with new folds and seeds."""
    test: Share | TestColumn | None = None
    """A locked test set: a share of the subjects, or `{column, value}`. `--final` scores it."""
    outer_folds: FoldCount | None = None
    """Nested cross-validation: repeat the whole search inside each of this many folds."""

    @model_validator(mode="after")
    def _check_scheme(self) -> Self:
        if self.column and (self.holdout or self.outer_folds):
            raise ValueError("`column` gives the folds, so remove `holdout` and `outer_folds`")
        return self

    @property
    def has_unseen_subjects(self) -> bool:
        """Whether the headline comes from subjects that the search never saw."""
        return self.test is not None or self.outer_folds is not None


class Search(Section):
    trials: Annotated[int, Field(ge=1, le=100_000)] = 16
    """At most this many; a space with fewer points is searched once each. Raise it to continue."""
    metric: str = "auroc"
    """`task/metric`, or a metric alone for its mean over the tasks."""
    sampler: Literal["auto", "random", "tpe"] = "auto"
    """`auto` is TPE with a locked test set or nested validation, and otherwise random."""
    prune: bool = True
    """Stop a trial between folds once it is worse than the leader in 99% of resamples."""
    winners: Literal["best", "per_task"] = "best"
    """`per_task` also writes the best bundle for each task."""
    refit: bool = True
    """False writes no bundle."""


class Resources(Section):
    workers_per_fold: PositiveInt = 1
    """Above 1, each fold trains under DDP."""
    gpus_per_worker: Annotated[NonNegativeFloat, Field(le=1)] | None = None
    """A fraction shares a GPU between trials. Default: 1 if the cluster has GPUs."""
    cpus_per_worker: PositiveFloat | None = None
    """Default: a GPU's share of its machine or, without GPUs, up to 4."""
    concurrent_trials: PositiveInt | None = None
    """Default: as many as fit."""
    backend: Literal["nccl", "gloo"] | None = None
    """`nccl` or `gloo`, for DDP. Default: NCCL with whole GPUs, otherwise Gloo."""


class Tracking(Section):
    mlflow: str | None = None
    """An MLflow tracking URI to send each trial's curves to."""


class Study(Section):
    name: Name
    """Names the served app."""
    data: Data
    inputs: dict[str, Any]
    tasks: Annotated[dict[Name, Task], Field(min_length=1)]
    model: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)
    validation: Validation = Validation()
    search: Search = Search()
    resources: Resources = Resources()
    tracking: Tracking = Tracking()

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        task, _, metric = self.search.metric.rpartition("/")
        if task and task not in self.tasks:
            raise ValueError(f"search.metric: no task {task!r}. {suggest(task, self.tasks)}")
        if metric not in SEARCH_METRICS:
            raise ValueError(
                f"search.metric: no metric {metric!r}. {suggest(metric, SEARCH_METRICS)}"
            )
        if self.search.sampler == "tpe" and not self.validation.has_unseen_subjects:
            raise ValueError(
                "search.sampler: TPE looks at every subject, so its winner's score cannot be "
                "corrected. Add validation.test or validation.outer_folds."
            )
        return self

    @property
    def sensitivities(self) -> dict[str, float]:
        return {name: task.sensitivity for name, task in self.tasks.items() if task.sensitivity}

    @property
    def sampler(self) -> str:
        if self.search.sampler != "auto":
            return self.search.sampler
        return "tpe" if self.validation.has_unseen_subjects else "random"

    @property
    def mirror(self) -> dict[str, str] | None:
        """The words that a flip swaps, or None where no task allows flips."""
        declared = [task.mirror for task in self.tasks.values() if task.mirror is not None]
        pairs = [pair for mirror in declared for pair in mirror.items()]
        return dict(pairs) | {b: a for a, b in pairs} if declared else None
