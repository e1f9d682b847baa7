"""UniFormerV2 (Li et al., 2022): an image ViT on each frame, read by one token for the clip.

This is the Kinetics configuration, which has no local temporal blocks.
"""

import json
from collections import OrderedDict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from plica.errors import StudyError
from plica.models.image.pixels import Statistics
from plica.models.lora import is_new
from plica.models.video.clips import (
    KINETICS,
    OPENMMLAB,
    ClipEncoder,
    frame_tokens_as_grid,
    image_source,
    image_transformer,
    patch_grid,
    renamed,
    resized_positions,
)
from plica.models.weights import State, load_strictly, read_state, weights_source
from plica.study.inputs import VideoInput

_PUBLISHED = (
    f"{OPENMMLAB}/v1.0/recognition/uniformerv2/kinetics710/"
    "uniformerv2-base-p16-res224_clip-pre_u8_kinetics710-rgb_20221219-77d34f81.pth"
)
_MMACTION_LAYOUT = {
    r"^cls_head\.": None,
    r"^backbone\.(transformer\.)?": "",
    r"^conv1\.": "patches.",
    r"^class_embedding": "class_token",
    r"^positional_embedding": "positions",
    r"^ln_pre\.": "first_norm.",
    r"^resblocks\.": "layers.",
    r"^temporal_cls_token": "video_token",
    r"^dpe\.(\d+)\.": r"readers.\1.place.",
    r"^dec\.": "readers.",
    r"\.attn\.": ".attention.",
    r"out_proj": "o_proj",
    r"ln_1": "layernorm_before",
    r"ln_2": "layernorm_after",
    r"ln_3": "layernorm_context",
    r"c_fc": "fc1",
    r"c_proj": "fc2",
}
_CLIP_AND_VIT_LAYOUT = {
    r"^(vision_model\.)?(embeddings\.|encoder\.)?": "",
    r"^(patch_embedding|patch_embeddings\.projection)\.": "patches.",
    r"^(class_embedding|cls_token)": "class_token",
    r"^position_embedding.*": "positions",
    r"^pre_layrnorm\.": "first_norm.",
    r"^(post_)?layernorm\.": "norm.",
    r"self_attn": "attention",
    r"out_proj": "o_proj",
    r"layer_norm1": "layernorm_before",
    r"layer_norm2": "layernorm_after",
}
_VIDEO_PARTS = ("readers.", "video_token", "balance")


@dataclass(frozen=True)
class Design:
    """CLIP's ViT-B/16 by default. A plain ViT has a patch bias in place of the first norm."""

    width: int = 768
    hidden: int = 3072
    depth: int = 12
    heads: int = 12
    patch: int = 16
    eps: float = 1e-5
    quick_gelu: bool = True
    first_norm: bool = True
    dropout: float = 0.5


class QuickGelu(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values * torch.sigmoid(1.702 * values)


class Attention(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.heads = design.heads
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            nn.Linear(design.width, design.width) for _ in range(4)
        )

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.q_proj(tokens), self.k_proj(context), self.v_proj(context))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.o_proj(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Tokens attend to a context, or else to each other."""

    def __init__(self, design: Design, dropout: float = 0) -> None:
        super().__init__()
        self.layernorm_before = nn.LayerNorm(design.width, design.eps)
        self.attention = Attention(design)
        self.layernorm_after = nn.LayerNorm(design.width, design.eps)
        self.mlp = nn.Sequential(
            OrderedDict(
                fc1=nn.Linear(design.width, design.hidden),
                activation=QuickGelu() if design.quick_gelu else nn.GELU(),
                dropout=nn.Dropout(dropout),
                fc2=nn.Linear(design.hidden, design.width),
            )
        )

    def forward(self, tokens: Tensor, context: Tensor | None = None) -> Tensor:
        normed = self.layernorm_before(tokens)
        tokens = tokens + self.attention(normed, normed if context is None else context)
        return tokens + self.mlp(self.layernorm_after(tokens))


class Reader(Block):
    """The video token attends to every frame, whose patches a convolution places in time."""

    def __init__(self, design: Design) -> None:
        super().__init__(design, design.dropout)
        self.place = nn.Conv3d(design.width, design.width, 3, padding=1, groups=design.width)
        self.layernorm_context = nn.LayerNorm(design.width, design.eps)

    def context(self, tokens: Tensor, grid: tuple[int, int]) -> Tensor:
        """B x T x (1 + H W) x C to B x N x C."""
        patches = tokens[:, :, 1:].unflatten(2, grid).permute(0, 4, 1, 2, 3)
        placed = (patches + self.place(patches)).flatten(2).transpose(1, 2)
        return self.layernorm_context(torch.cat([tokens[:, :, 0], placed], dim=1))


class UniFormerV2(ClipEncoder):
    lora_targets = ("q_proj", "v_proj")

    def __init__(self, spec: VideoInput, design: Design, statistics: Statistics = KINETICS) -> None:
        super().__init__(spec, statistics)
        self.design, self.grid = design, patch_grid(spec, design.patch)
        width = design.width
        self.patches = nn.Conv2d(3, width, design.patch, design.patch, bias=not design.first_norm)
        self.class_token = nn.Parameter(torch.randn(1, 1, width) / width**0.5)
        places = 1 + self.grid[0] * self.grid[1]
        self.positions = nn.Parameter(torch.randn(1, places, width) / width**0.5)
        self.first_norm = nn.LayerNorm(width, design.eps) if design.first_norm else nn.Identity()
        self.layers = nn.ModuleList(Block(design) for _ in range(design.depth))
        self.video_token = nn.Parameter(torch.randn(1, 1, width) / width**0.5)
        self.readers = nn.ModuleList(Reader(design) for _ in range(min(4, design.depth)))
        self.balance = nn.Parameter(torch.zeros(width))
        self.norm = nn.LayerNorm(width, design.eps)

    def trunk(self, *tensors: Tensor) -> Tensor:
        (clips,) = tensors
        patches = self.patches(clips.flatten(0, 1)).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(patches.shape[0], -1, -1), patches], dim=1)
        tokens = self.first_norm(tokens + self.positions)
        video = self.video_token.expand(clips.shape[0], -1, -1)
        readers: list[Any] = [None] * (len(self.layers) - len(self.readers)) + [*self.readers]
        for layer, reader in zip(self.layers, readers, strict=True):
            tokens = layer(tokens)
            frames = tokens.unflatten(0, (-1, clips.shape[1]))
            if reader is not None:
                video = reader(video, reader.context(frames, self.grid))
        share = self.balance.sigmoid()
        return self.norm((1 - share) * video[:, 0] + share * frames[:, :, 0].mean(1))

    def blocks(self) -> list[nn.Module]:
        return list(self.layers)

    def save_assets(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "design.json").write_text(json.dumps(asdict(self.design)))

    def heat_layer(self) -> nn.Module:
        return self.layers[-2]  # its patches still reach the class tokens

    def as_grid(self, activation: Tensor) -> Tensor:
        return frame_tokens_as_grid(activation, self.grid)


def uniformerv2(
    spec: VideoInput, assets: Path | None, start_from: str | None = None
) -> UniFormerV2:
    if assets is not None:
        return UniFormerV2(spec, Design(**json.loads((assets / "design.json").read_bytes())))
    if source := image_source(spec, assets, start_from):
        return _from_image(spec, source)
    return _from_video(UniFormerV2(spec, Design()), weights_source(spec, assets, _PUBLISHED))


def uniformerv2_tiny(spec: VideoInput, assets: Path | None) -> UniFormerV2:
    design = Design(width=32, hidden=64, depth=2, heads=2, patch=8, dropout=0)
    return _from_video(UniFormerV2(spec, design), weights_source(spec, assets))


def _from_video(encoder: UniFormerV2, source: str | None) -> UniFormerV2:
    if source:
        state = renamed(read_state(source), _MMACTION_LAYOUT)
        for key in [key for key in state if "in_proj_" in key]:
            for part, tensor in zip("qkv", state.pop(key).chunk(3), strict=True):
                state[key.replace("in_proj_", f"{part}_proj.")] = tensor
        _load(encoder, state, source)
    return encoder


def _from_image(spec: VideoInput, source: str) -> UniFormerV2:
    """The readers start by adding nothing, so a still clip gives the image's features."""
    model, statistics = image_transformer(spec, source, "clip_vision_model", "vit")
    config = model.config
    if config.hidden_act not in ("gelu", "quick_gelu"):
        raise StudyError(f"{source!r} uses {config.hidden_act}. Start from a model with GELU.")
    design = Design(
        width=config.hidden_size,
        hidden=config.intermediate_size,
        depth=config.num_hidden_layers,
        heads=config.num_attention_heads,
        patch=config.patch_size,
        eps=config.layer_norm_eps,
        quick_gelu=config.hidden_act == "quick_gelu",
        first_norm=config.model_type != "vit",
    )
    encoder = UniFormerV2(spec, design, statistics)
    encoder.new_parameters = _VIDEO_PARTS
    state = renamed(model.state_dict(), _CLIP_AND_VIT_LAYOUT)
    for key, own in encoder.state_dict().items():
        if is_new(encoder, key):
            silent = any(part in key for part in ("video_token", "o_proj", "fc2"))
            state[key] = torch.zeros_like(own) if silent else own
    _load(encoder, state, source)
    return encoder


def _load(encoder: UniFormerV2, state: State, source: str) -> None:
    if {"patches.weight", "class_token", "positions"} <= state.keys():
        state["patches.weight"] = state["patches.weight"].squeeze(2)
        state["class_token"] = state["class_token"].reshape(1, 1, -1)
        positions = state["positions"].flatten(0, -2)[None]
        state["positions"] = resized_positions(positions, encoder.grid)
    load_strictly(encoder, state | {"mean": encoder.mean, "std": encoder.std}, source)
