"""A hub id or folder: a video transformer as it is, or an image model on each frame."""

from pathlib import Path

from pydantic import PositiveInt

from plica.models.encoder import Encoder
from plica.models.video.per_frame import per_frame
from plica.models.weights import read_config, repository
from plica.study.inputs import VideoInput


def from_hub(spec: VideoInput, assets: Path | None, stages: PositiveInt | None = None) -> Encoder:
    if stages:  # only an image backbone takes it, and its builder checks it
        return per_frame(spec, assets)
    # These import transformers, which takes seconds and which a timm model does not need.
    match read_config(repository(spec.backbone, spec, assets)).get("model_type"):
        case "timesformer":
            from plica.models.video.timesformer import load_timesformer

            return load_timesformer(spec, assets, spec.backbone)
        case "videomae":
            from plica.models.video.videomae import load_videomae

            return load_videomae(spec, assets, spec.backbone)
    return per_frame(spec, assets)
