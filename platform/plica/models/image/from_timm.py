"""Image models from timm."""

import json
import math
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor
from torch.nn import functional

from plica.errors import StudyError
from plica.models.image.library import LibraryEncoder
from plica.models.weights import read_config, read_state, repository, weights_source
from plica.study.inputs import PictureInput


class TimmEncoder(LibraryEncoder):
    def __init__(self, spec: PictureInput, model: Any, config: dict[str, Any]) -> None:
        statistics = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        super().__init__(spec, statistics, model, getattr(model, "num_prefix_tokens", 0))
        self._config = config

    def trunk(self, *tensors: Tensor) -> Tensor:
        activation = self.places(self.model.forward_features(*tensors))
        pooled = self.model.forward_head(activation, pre_logits=True)
        return self.pool_tokens(activation, pooled) if self.leading_tokens else pooled

    def as_grid(self, activation: Tensor) -> Tensor:
        if getattr(self.model, "output_fmt", None) == "NHWC":
            return activation[0].permute(2, 0, 1)
        return super().as_grid(activation)

    def save_assets(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self._config))


class StagesEncoder(TimmEncoder):
    """Each channel's mean and spread in the last few stages or blocks.

    Earlier stages describe texture, and are less bound to the pretraining's classes.
    """

    def __init__(self, spec: PictureInput, model: Any, config: dict[str, Any], count: int) -> None:
        try:
            self._stages = model.prune_intermediate_layers(count, prune_norm=True)
        except (AttributeError, AssertionError):
            raise StudyError(
                f"Backbone {spec.backbone!r} cannot give its last {count} stages. "
                "Lower or remove options.stages."
            ) from None
        super().__init__(spec, model, config)
        self.leading_tokens = 0

    def trunk(self, *tensors: Tensor) -> Tensor:
        grids = self.model.forward_intermediates(
            *tensors, indices=self._stages, intermediates_only=True
        )
        squares = [(grid - grid.mean((2, 3), keepdim=True)).square() for grid in grids]
        # All on the last stage's grid, so that a heat map accounts for every feature.
        cells = torch.cat([_coarsened(grid, grids[-1]) for grid in (*grids, *squares)], dim=1)
        mean, variance = self.places(cells).float().mean((2, 3)).chunk(2, dim=1)
        return torch.cat([mean, (variance + 1e-6).sqrt()], dim=1)

    def as_grid(self, activation: Tensor) -> Tensor:
        return activation[0]


def _coarsened(grid: Tensor, like: Tensor) -> Tensor:
    """Adaptive pooling would do, but exports to ONNX only where the sizes divide."""
    kernel = [math.ceil(int(grid.shape[axis]) / int(like.shape[axis])) for axis in (2, 3)]
    return functional.avg_pool2d(grid, kernel, ceil_mode=True)


def from_timm(spec: PictureInput, assets: Path | None, stages: int | None = None) -> TimmEncoder:
    config = read_config(repository(spec.backbone, spec, assets))
    if not timm.is_model(config["architecture"]):
        raise StudyError(
            f"{spec.backbone!r} is a {config['architecture']}, which timm {timm.__version__} "
            "lacks. Upgrade timm."
        )
    trained = config.get("pretrained_cfg", config)
    # Only what describes the model: a configuration may also name other files to load.
    described = {key: trained[key] for key in ("mean", "std", "input_size") if key in trained}
    # With its classifier in place, timm loads strictly.
    described["num_classes"] = config.get("num_classes", trained.get("num_classes", 1000))
    arguments = config.get("model_args", {})
    if trained.get("fixed_input_size"):
        arguments = arguments | {"img_size": spec.shape}
    if source := weights_source(spec, assets, spec.backbone):
        described["state_dict"] = read_state(source)
    try:
        model = timm.create_model(
            config["architecture"], pretrained=bool(source), pretrained_cfg=described, **arguments
        )
    except (RuntimeError, AssertionError) as error:
        raise StudyError(
            f"Cannot build {source or spec.backbone!r} at size {list(spec.shape)}: "
            f"{' '.join(str(error).split())[:300]} Check `weights` and `size`."
        ) from error
    model.pretrained_cfg.pop("state_dict", None)  # or the weights stay in memory twice
    model.reset_classifier(0)
    if stages:
        return StagesEncoder(spec, model, config, stages)
    return TimmEncoder(spec, model, config)
