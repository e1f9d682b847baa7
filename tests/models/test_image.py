"""Image backbones, built in and from timm and transformers."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

from plica.errors import InputError, StudyError
from plica.models.build import build_encoder, set_training
from plica.models.image.table import BUILT_IN
from plica.models.lora import merged_state
from plica.study.inputs import ImageInput

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"


def image(backbone, **settings):
    row = BUILT_IN.get(backbone)
    settings = (row.defaults if row else {}) | settings
    return ImageInput(kind="image", column="c", backbone=backbone, **settings)


def save_timm(folder, architecture, **arguments):
    import timm

    model = timm.create_model(architecture, **arguments)
    timm.models._hub.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return str(folder)


def save_transformers(folder, family, **arguments):
    import transformers

    config = transformers.AutoConfig.for_model(family, **arguments)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = SMALL | {"image_size": 32, "patch_size": 8, "intermediate_size": 16}
FOLDERS = {
    "timm-vit": (save_timm, "test_vit", {}),
    "timm-efficientnet": (save_timm, "test_efficientnet", {}),
    "timm-eva": (save_timm, "eva02_tiny_patch14_224", {"depth": 2}),
    "timm-swin": (save_timm, "swin_tiny_patch4_window7_224", {"embed_dim": 12, "depths": [1] * 4}),
    "convnext": (save_transformers, "convnext", {"hidden_sizes": [8] * 4, "depths": [1] * 4}),
    "registers": (save_transformers, "dinov2_with_registers", VISION),
    "clip": (save_transformers, "clip", {"vision_config": VISION, "text_config": SMALL}),
}


@pytest.mark.parametrize(
    "backbone",
    [
        *BUILT_IN,
        *FOLDERS,
        *(f"{name} stages" for name in FOLDERS if name.startswith("timm")),
        pytest.param(RESNET, marks=pytest.mark.slow),
        pytest.param(DINO, marks=pytest.mark.slow),
        pytest.param("microsoft/resnet-50", marks=pytest.mark.long),
        pytest.param("google/vit-base-patch16-224", marks=pytest.mark.long),
    ],
)
def test_adapts_explains_and_rebuilds_at_a_size_of_its_own(backbone, tmp_path):
    backbone, _, stages = backbone.partition(" ")
    if backbone in FOLDERS:
        save, family, arguments = FOLDERS[backbone]
        backbone = save(tmp_path / "model", family, **arguments)
    spec = image(backbone, size=(64, 128), adapt="lora", options={"stages": 2} if stages else {})
    encoder, pictures, seen = build_encoder(spec), torch.rand(2, 3, 64, 128), []
    encoder.to(memory_format=torch.channels_last)
    encoder.heat_layer().register_forward_hook(lambda *call: seen.append(call[2]))
    set_training(encoder, spec)
    with torch.autocast("cpu", torch.bfloat16):
        features = encoder(pictures.contiguous(memory_format=torch.channels_last))
    seen[0].retain_grad()
    (features * torch.randn_like(features)).sum().backward()
    assert features.ndim == 2
    assert all(p.grad is not None for p in encoder.parameters() if p.requires_grad)
    _, rows, columns = encoder.as_grid(seen[0].grad).shape
    assert columns // rows == 2

    torch.optim.Adam(encoder.parameters(), lr=1e-3).step()
    encoder.save_assets(tmp_path / "assets")
    offline = spec if backbone in BUILT_IN else spec.model_copy(update={"backbone": "/no"})
    rebuilt = build_encoder(offline, tmp_path / "assets")
    rebuilt.load_state_dict(merged_state(encoder))
    torch.testing.assert_close(rebuilt(pictures), encoder.eval()(pictures), atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_hub_models_give_their_librarys_features_and_load_again_offline(monkeypatch):
    import timm
    from transformers import AutoModel

    pictures = torch.rand(1, 3, 56, 56)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    normalised = (pictures - mean) / std
    resnet = timm.create_model(f"hf-hub:{RESNET}", pretrained=True, num_classes=0).eval()
    token = AutoModel.from_pretrained(DINO)(normalised).pooler_output
    build_encoder(image(DINO, size=56))

    monkeypatch.setattr("httpx2.Client.send", lambda *_, **__: pytest.fail("used the network"))
    torch.testing.assert_close(build_encoder(image(RESNET, size=56))(pictures), resnet(normalised))
    features = build_encoder(image(DINO, size=56))(pictures)
    torch.testing.assert_close(features[:, :384], functional.layer_norm(token, (384,)))


@pytest.mark.slow
def test_stages_gives_each_channels_mean_and_spread():
    pictures, whole = torch.rand(1, 3, 64, 64), build_encoder(image(RESNET, size=64))
    seen = []
    for stage in (whole.model.layer3, whole.model.layer4):
        stage.register_forward_hook(lambda *call: seen.append(call[2]))
    whole(pictures)
    means = [grid.mean((2, 3)) for grid in seen]
    spreads = [grid.std((2, 3), correction=0) for grid in seen]
    features = build_encoder(image(RESNET, size=64, options={"stages": 2}))(pictures)
    torch.testing.assert_close(features, torch.cat(means + spreads, dim=1), atol=2e-3, rtol=0)

    uneven = build_encoder(image(RESNET, size=(100, 132), options={"stages": 4}))
    assert uneven(torch.rand(1, 3, 100, 132)).shape == (1, 2 * (64 + 128 + 256 + 512))
    for backbone, stages, message in [
        (RESNET, 9, "Lower"),
        (RESNET, 0, "than 0"),
        (DINO, 1, "timm"),
    ]:
        with pytest.raises(StudyError, match=message):
            build_encoder(image(backbone, options={"stages": stages}))


def test_a_folders_own_pixel_statistics_are_used(tmp_path):
    folder = save_transformers(tmp_path, "vit", **VISION)
    statistics = {"image_mean": [0, 0.5, 1], "image_std": [2, 2, 4]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(statistics))
    (pixels,) = build_encoder(image(folder, size=32)).front(torch.ones(1, 3, 32, 32))
    assert pixels[0, :, 0, 0].tolist() == [0.5, 0.25, 0]


def test_folders_that_cannot_serve_are_refused(tmp_path):
    from safetensors.torch import load_file

    with pytest.raises(StudyError, match=r"no config\.json"):
        build_encoder(image(str(tmp_path)))
    with pytest.raises(StudyError, match="no backbone for pictures"):
        build_encoder(image(save_transformers(tmp_path / "bert", "bert", vocab_size=9, **SMALL)))
    folder = save_timm(tmp_path / "timm", "test_resnet")
    state = load_file(f"{folder}/model.safetensors")
    del state["bn1.bias"]
    save_file(state, tmp_path / "short.safetensors")
    with pytest.raises(StudyError, match=r"Missing key.*bn1\.bias"):
        build_encoder(image(folder, weights=str(tmp_path / "short.safetensors")))


@pytest.mark.parametrize("size", [(45, 46), (112, 117)])
def test_compact_cnn_reads_the_sulcus_papers_frames(size):
    encoder = build_encoder(image("compact_cnn", size=size))
    assert encoder(torch.rand(2, 3, *size)).shape == (2, 512)
    with pytest.raises(InputError, match="built for examples of shape"):
        encoder(torch.rand(2, 3, *size[::-1]))


@pytest.mark.parametrize("backbone", BUILT_IN)
def test_built_in_backbones_take_weights_only_from_a_file(backbone, tmp_path):
    with pytest.raises(StudyError, match="no published weights"):
        build_encoder(image(backbone, pretrained=True))
    state = build_encoder(image(backbone)).state_dict()
    torch.save(state, tmp_path / "own.pt")
    loaded = build_encoder(image(backbone, weights=str(tmp_path / "own.pt")))
    torch.testing.assert_close(loaded.state_dict(), state)


@pytest.mark.slow
def test_cnn_tiny_imports_no_model_library():
    script = f"""
import sys
from plica.models.build import build_encoder
from plica.study.inputs import ImageInput
build_encoder(ImageInput(**{image("cnn_tiny").model_dump()}))
assert not {{"timm", "transformers", "peft"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
