"""Grad-CAM (Selvaraju et al. 2017), for any encoder that names a `heat_layer`."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plica.inference.explain.probe import Probe
from plica.study.inputs import Input


@dataclass(frozen=True)
class HeatMap:
    input: str
    spec: Input
    example: int
    """Which of the case's frames or windows it is."""
    piece: np.ndarray
    """What the model was given: H x W x 3, T x H x W x 3, or samples."""
    grid: np.ndarray
    """Each place's share of the evidence: rows x columns, T x rows x columns, or bands x time.
    All zeros where no place counts more than another."""

    def resized(self, shape: tuple[int, ...]) -> np.ndarray:
        """The shares on a finer grid with as many axes."""
        mode = "bilinear" if len(shape) == 2 else "trilinear"
        fine = functional.interpolate(torch.from_numpy(self.grid)[None, None], shape, mode=mode)
        return _as_shares(fine[0, 0]).numpy()

    @property
    def sides(self) -> dict[str, float] | None:
        """The shares in the two halves of a picture. Which is the patient's left, only you know."""
        if self.spec.kind == "audio" or not self.grid.any():
            return None
        # Each column is split in two, so that a middle one counts half on either side.
        columns = self.grid.reshape(-1, self.grid.shape[-1]).sum(axis=0).repeat(2) / 2
        left, right = (round(float(half.sum()), 4) for half in np.split(columns, 2))
        return {"picture_left": left, "picture_right": right}


def heat_maps(probe: Probe) -> list[HeatMap]:
    maps = []
    for name, encoder in probe.encoders.items():
        kind, layer = probe.predictor.reader.kinds[name], encoder.heat_layer()
        if kind.is_file and layer is not None and name in probe.given:
            activation, gradient = map(encoder.as_grid, _trace(probe, name, layer))
            grid = _evidence(activation, gradient).cpu().numpy()
            maps.append(HeatMap(name, kind.spec, probe.example, probe.pieces[name][0], grid))
    return maps


def _evidence(activation: Tensor, gradient: Tensor) -> Tensor:
    """C x places to places: what each adds to the log odds, compared with an average place.

    After global pooling this is Grad-CAM less its mean. Each place keeps its own gradient, since
    heads that tell left from right, or measure motion, weigh places differently. Without the
    comparison, a transformer's layer norms would cancel each token's sum.
    """
    places = tuple(range(1, activation.ndim))
    unusual = activation - activation.mean(places, keepdim=True)
    evidence = unusual * gradient
    if activation.ndim == 4:
        # What stands still gets the same credit in every frame. Its credits and debits would
        # cancel over the clip, but only the credits are drawn.
        still = unusual.mean(1, keepdim=True)
        evidence -= still * (gradient - gradient.mean(1, keepdim=True))
    total = evidence.sum(0).float()
    # A measure of spread can count against the label at every place, which would leave no map.
    return _as_shares((total - total.mean()).relu())


def _trace(probe: Probe, name: str, layer: nn.Module) -> tuple[Tensor, Tensor]:
    """The layer's output, and the gradient of the log odds with respect to it."""
    thread, outputs = threading.get_ident(), []

    def watch(_: nn.Module, __: Any, output: Any) -> Any:
        if threading.get_ident() != thread:
            return None
        several = isinstance(output, tuple)
        outputs.append((output[0] if several else output).detach().requires_grad_())
        onward = outputs[-1].clone()  # a later layer may work in place
        return (onward, *output[1:]) if several else onward

    with torch.inference_mode(False), torch.enable_grad():
        with layer.register_forward_hook(watch):
            features = probe.encode(name, probe.pieces)
        (gradient,) = torch.autograd.grad(probe.log_odds(name, features).sum(), outputs[-1])
    return outputs[-1].detach(), gradient


def _as_shares(weights: Tensor) -> Tensor:
    return weights / weights.sum().clamp(min=torch.finfo(weights.dtype).tiny)
