"""AdamW and its learning-rate schedule."""

import math

import torch

from plica.models.network import Network
from plica.study.inputs import Input
from plica.study.settings import TrainingSettings


def make_optimiser(
    network: Network, specs: list[Input], training: TrainingSettings
) -> torch.optim.Optimizer:
    whole = [e for e, spec in zip(network.encoders, specs, strict=True) if spec.adapt == "full"]
    slow = {parameter for encoder in whole for parameter in encoder.parameters()}
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            peak = training.lr * (1 if parameter in slow else training.new_lr_scale)
            decay = training.weight_decay if parameter.dim() > 1 else 0.0
            groups.setdefault((peak, decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": own, "peak": p, "weight_decay": d} for (p, d), own in groups.items()],
        fused=True,
    )


def rate_share(training: TrainingSettings, step: int, steps: int) -> float:
    """The share of the peak rate at a 0-based step."""
    warmup = round(training.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    start = max(warmup, round(training.hold * steps))
    if step < start or training.schedule == "constant":
        return 1.0
    done = (step - start) / (steps - start)
    left = 1 - done if training.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return training.floor + (1 - training.floor) * left
