"""Video backbones that start from published layouts, or from image weights."""

import re

import pytest
import torch
from torch.nn import functional

from plica.errors import StudyError
from plica.models.build import build_encoder
from plica.models.image.table import TINY_TRANSFORMER
from plica.models.lora import merged_state
from plica.models.table import BUILT_IN
from plica.study.inputs import ImageInput, VideoInput

RESNET = "timm/resnet50.a1_in1k"


def build(backbone, assets=None, **settings):
    row = BUILT_IN["video"].get(backbone)
    settings = (row.defaults if row else {}) | settings
    return build_encoder(
        VideoInput(kind="video", column="c", backbone=backbone, **settings), assets
    )


def still(backbone, size):
    return build_encoder(ImageInput(kind="image", column="c", backbone=backbone, size=size))


def held(pictures, frames):
    return pictures[:, None].expand(-1, frames, -1, -1, -1)


def scrambled(module):
    """Norms and biases start alike, which would hide a swap."""
    for parameter in module.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return module.eval()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


def rewritten(state, *rules):
    for pattern, replacement in rules:
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return {key: value for key, value in state.items() if key not in ("mean", "std")}


MMACTION_RESNET = [
    (r"net\.blocks\.0\.conv", "backbone.conv1.conv"),
    (r"net\.blocks\.0\.norm", "backbone.conv1.bn"),
    (r"net\.blocks\.(\d)\.res_blocks", r"backbone.layer\1"),
    (r"branch2\.(\w+)_(.)", lambda m: f"conv{'abc'.index(m[2]) + 1}.{m[1]}"),
    (r"branch1_", "downsample."),
    (r"\.norm\.", ".bn."),
]


def as_pytorchvideo(state):
    return {
        "model_state": rewritten(state, (r"^net\.", "")) | {"blocks.6.proj.bias": torch.ones(9)}
    }


def as_c3d(state):
    return rewritten(state, (r"convolutions\.(\w+)", r"\1.conv"), (r"dense\.", ""))


def as_tsm(state):
    state = {key: value.squeeze(2) if value.ndim == 5 else value for key, value in state.items()}
    state = rewritten(state, *MMACTION_RESNET, (r"(\d\.conv1\.conv)", r"\1.net"))
    return {"state_dict": state | {"cls_head.fc_cls.bias": torch.ones(9)}, "meta": {"epoch": 50}}


def as_tpn(state):
    state = rewritten(
        state,
        *MMACTION_RESNET,
        (r"pyramid\.shrink", "neck.spatial_modulation.spatial_modulation.0.0"),
        (r"pyramid\.tempos\.(\d)", r"neck.temporal_modulation_ops.\1.conv.conv"),
        (r"pyramid\.lift", "neck.downsample_ops.0.conv.conv"),
        (r"pyramid\.join", "neck.pyramid_fusion"),
        (r"pyramid\.top_down", "neck.level_fusion_1"),
        (r"pyramid\.bottom_up", "neck.level_fusion_2"),
        (r"levels\.(\d)", r"downsamples.\1.conv"),
        (r"join", "fusion_conv"),
    )
    return {"state_dict": state | {"neck.aux_head.fc.bias": torch.ones(9)}}


def as_uniformerv2(state):
    state = dict(state)
    for key in [key for key in state if "q_proj" in key]:
        parts = [state.pop(key.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        state[key.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    state["conv1.weight"] = state.pop("patches.weight")[:, :, None]
    state["class_embedding"] = state.pop("class_token")[0, 0]
    state["positional_embedding"] = state.pop("positions")[0]
    state = rewritten(
        state,
        (r"first_norm", "ln_pre"),
        (r"^layers", "transformer.resblocks"),
        (r"^readers\.(\d)\.place", r"transformer.dpe.\1"),
        (r"^readers", "transformer.dec"),
        (r"^video_token", "transformer.temporal_cls_token"),
        (r"^(balance|norm)", r"transformer.\1"),
        (r"attention", "attn"),
        (r"o_proj", "out_proj"),
        (r"layernorm_(\w+)", lambda m: f"ln_{['before', 'after', 'context'].index(m[1]) + 1}"),
        (r"fc1", "c_fc"),
        (r"fc2", "c_proj"),
    )
    return {f"backbone.{key}": value for key, value in state.items()}


def as_transformers(state):
    return rewritten(state, (r"^model\.", ""))


LAYOUTS = {
    "c3d_tiny": as_c3d,
    "i3d_tiny": as_pytorchvideo,
    "slowfast_tiny": as_pytorchvideo,
    "x3d_tiny": as_pytorchvideo,
    "tsm_tiny": as_tsm,
    "tpn_tiny": as_tpn,
    "uniformerv2_tiny": as_uniformerv2,
    "timesformer_tiny": as_transformers,
    "videomae_tiny": as_transformers,
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_published_layout_loads_whole_or_not_at_all(name, tmp_path):
    original, clips = scrambled(build(name)), torch.rand(1, 8, 3, 32, 32)
    state = original.state_dict()
    torch.save(LAYOUTS[name](state), tmp_path / "whole.pth")
    assert_close(build(name, weights=str(tmp_path / "whole.pth"))(clips), original(clips))

    del state[[key for key in state if key.endswith(".weight")][-1]]
    torch.save(LAYOUTS[name](state), tmp_path / "short.pth")
    with pytest.raises(StudyError, match=r"short\.pth.*1 missing"):
        build(name, weights=str(tmp_path / "short.pth"))


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "model"), [("i3d", "i3d_r50"), ("slowfast", "slowfast_r50"), ("x3d", "x3d_s")]
)
def test_full_size_gives_pytorchvideos_logits(name, model, tmp_path):
    from pytorchvideo.models import hub

    reference = scrambled_norms(getattr(hub, model)(head_activation=None))
    torch.save({"model_state": reference.state_dict()}, tmp_path / "zoo.pyth")
    encoder = build(name, weights=str(tmp_path / "zoo.pyth"))
    clips = torch.rand(1, *encoder.shape)
    given = ((clips - 0.45) / 0.225).transpose(1, 2)
    if name == "slowfast":
        given = [given[:, :, torch.linspace(0, 31, 8).long()], given]
    with torch.no_grad():
        assert_close(reference.blocks[-1].proj(encoder(clips)), reference(given))


def scrambled_norms(net):
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm3d):
            module.weight.data.uniform_(0.3, 1)
    return net.eval()


@pytest.mark.slow
def test_i3d_from_resnet_gives_the_images_features_for_a_still_clip():
    pictures = torch.rand(1, 3, 64, 64)
    encoder = build("i3d", size=64, frames=4, options={"start_from": RESNET})
    assert_close(encoder(held(pictures, 4)), still(RESNET, 64)(pictures))


@pytest.mark.long
@pytest.mark.parametrize("name", ["tsm", "tpn"])
def test_tsm_and_tpn_from_resnet_give_the_images_features_mid_clip(name):
    # TSM's sixteen shifts carry the zeros beyond each end sixteen frames inwards.
    pictures, seen = torch.rand(1, 3, 32, 32), []
    encoder = build(name, size=32, frames=33, adapt="full", options={"start_from": RESNET})
    encoder.blocks()[-1].register_forward_hook(lambda *call: seen.append(call[2]))
    encoder(held(pictures, 33))
    assert_close(seen[0][:, :, 16].mean((2, 3)), still(RESNET, 32)(pictures))
    assert encoder.new_parameters == {"tsm": (), "tpn": ("pyramid.",)}[name]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    import transformers as hf

    root, small = tmp_path_factory.mktemp("models"), TINY_TRANSFORMER
    text = {key: small[key] for key in small if "size" not in key} | {"hidden_size": 32}
    models = {
        "vit": hf.ViTForImageClassification(hf.ViTConfig(**small)),
        "clip": hf.CLIPModel(hf.CLIPConfig(vision_config=small, text_config=text)),
        "timesformer": hf.TimesformerForVideoClassification(hf.TimesformerConfig(**small)),
        "videomae": hf.VideoMAEForVideoClassification(hf.VideoMAEConfig(num_frames=8, **small)),
    }
    for name, model in models.items():
        scrambled(model).save_pretrained(root / name)
    return {name: (str(root / name), model) for name, model in models.items()}


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("timesformer", "vit"),
        ("uniformerv2", "vit"),
        ("uniformerv2", "clip"),
        pytest.param("timesformer", "google/vit-base-patch16-224", marks=pytest.mark.long),
        pytest.param("uniformerv2", "google/vit-base-patch16-224", marks=pytest.mark.long),
    ],
)
def test_a_transformer_from_image_weights_gives_the_images_class_token(name, source, folders):
    source = folders[source][0] if source in folders else source
    pictures, image = torch.rand(1, 3, 48, 64), still(source, (48, 64))
    encoder = build(name, size=(48, 64), frames=2, options={"start_from": source})
    features = encoder(held(pictures, 2))
    width = features.shape[1]
    assert_close(functional.layer_norm(features, (width,)), image(pictures)[:, :width])


@pytest.mark.parametrize("name", ["timesformer", "uniformerv2"])
def test_lora_from_image_weights_comes_to_see_order_and_rebuilds(name, folders, tmp_path):
    torch.manual_seed(0)
    settings = {"size": 32, "adapt": "lora", "options": {"start_from": folders["vit"][0]}}
    encoder, clips = build(name, **settings), torch.rand(1, 8, 3, 32, 32)
    optimiser = torch.optim.Adam([p for p in encoder.parameters() if p.requires_grad], lr=1e-2)
    assert_close(encoder(clips), encoder(clips.flip(1)))
    for _ in range(15):
        optimiser.zero_grad()
        (encoder(clips) - encoder(clips.flip(1)))[0, 0].backward()
        optimiser.step()
    assert (encoder(clips) - encoder(clips.flip(1))).abs().max() > 0.01
    assert all(p.any() for key, p in encoder.named_parameters() if "lora_B" in key)

    encoder.save_assets(tmp_path)
    rebuilt = build(name, tmp_path, **settings)
    rebuilt.load_state_dict(merged_state(encoder))
    assert_close(rebuilt(clips), encoder(clips))


@pytest.mark.parametrize("name", ["timesformer", "videomae"])
def test_a_folder_with_a_video_transformer_is_a_backbone(name, folders, tmp_path):
    folder, reference = folders[name]
    encoder, clips = build(folder, size=32), torch.rand(2, 8, 3, 32, 32)
    features = encoder(clips)
    if name == "videomae":
        features = features * reference.fc_norm.weight + reference.fc_norm.bias
    assert_close(reference.classifier(features), reference(*encoder.front(clips)).logits)

    other = {"size": (32, 48), "frames": 4}
    encoder, clips = build(name, weights=folder, **other), torch.rand(2, 4, 3, 32, 48)
    encoder.save_assets(tmp_path)
    rebuilt = build(name, tmp_path, weights="gone/since", **other)
    rebuilt.load_state_dict(merged_state(encoder))
    assert_close(rebuilt(clips), encoder(clips))


def test_image_weights_of_another_family_are_refused(folders):
    with pytest.raises(StudyError, match="cannot start from"):
        build("timesformer", options={"start_from": folders["clip"][0]})
    with pytest.raises(StudyError, match="missing"):
        build("tsm", options={"start_from": folders["vit"][0]})
