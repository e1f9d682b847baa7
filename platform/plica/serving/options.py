"""What can be set about an app, in a Serve file's `args` or with `--set`."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from plica.study.section import Section


class Options(Section):
    token_file: str | None = None
    """A file that holds the bearer token. Default: the variable PLICA_TOKEN."""
    store: str | None = None
    """A folder or bucket, seen by every node, for the deployed copies."""

    min_replicas: NonNegativeInt = 1
    max_replicas: PositiveInt = 4
    target_requests: PositiveFloat = 10
    """Requests in flight for each replica, above which more replicas start."""
    upscale_delay_s: NonNegativeFloat = 15
    downscale_delay_s: NonNegativeFloat = 300

    cpus: NonNegativeFloat = 0
    """Reserved by each replica. None by default, so that a sweep beside it has them all."""
    gpus: Annotated[float, Field(ge=0, le=1)] = 0
    threads: PositiveInt | None = None
    """For the model. Default: the reserved CPUs, or else the machine's, up to 4."""
    backend: Literal["auto", "torch"] = "auto"
    """`auto` is ONNX Runtime on a CPU, if the export gives the same answers."""

    max_batch: PositiveInt = 16
    """Cases that the model takes at once, which is also the requests that a replica holds."""
    max_queue: PositiveInt = 32
    """Requests that may wait for a replica, at each node's proxy."""
    max_upload_mb: PositiveFloat = 100
    timeout_s: PositiveFloat = 60

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError(f"min_replicas is above max_replicas, which is {self.max_replicas}")
        return self


class AppArgs(Options):
    bundle: str
    """A folder or bucket. A relative path counts from where Ray was started."""
