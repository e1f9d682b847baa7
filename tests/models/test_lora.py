"""What trains under each kind of adaptation, and merging."""

import pytest
import torch

from plica.errors import StudyError
from plica.models.build import build_encoder, set_training
from plica.models.lora import add_lora, merged_state
from plica.models.table import BUILT_IN
from plica.study.inputs import ImageInput, VideoInput


def tiny(backbone, **settings):
    kind, cls = ("image", ImageInput) if backbone in BUILT_IN["image"] else ("video", VideoInput)
    defaults = BUILT_IN[kind][backbone].defaults | {"adapt": "lora"}
    return cls(kind=kind, column="c", backbone=backbone, **(defaults | settings))


def trainable(encoder):
    return {name for name, parameter in encoder.named_parameters() if parameter.requires_grad}


def snapshot(encoder):
    return {key: tensor.clone() for key, tensor in encoder.state_dict().items()}


def step(encoder, spec):
    set_training(encoder, spec)
    features = encoder(torch.rand(2, *encoder.shape))
    (features * torch.randn_like(features)).mean().backward()
    torch.optim.Adam(encoder.parameters(), lr=1e-2).step()
    encoder.eval()


@pytest.mark.parametrize("backbone", ["vit_tiny", "compact_cnn", "i3d_tiny"])
def test_lora_leaves_pretrained_tensors_alone_and_merges(backbone, tmp_path):
    spec = tiny(backbone, lora={"rank": 2, "alpha": 6, "dropout": 0.1})
    encoder = build_encoder(spec)
    batch, before = torch.rand(2, *encoder.shape), snapshot(encoder)
    untrained = encoder(batch)
    step(encoder, spec)
    trained = snapshot(encoder)
    changed = {key for key in before if not before[key].equal(trained[key])}
    assert changed == {key for key in before if "lora_B" in key}
    assert not torch.allclose(encoder(batch), untrained, atol=1e-3)

    plain = build_encoder(spec, tmp_path)
    plain.load_state_dict(merged_state(encoder))
    torch.testing.assert_close(plain(batch), encoder(batch), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(encoder.state_dict(), trained, atol=0, rtol=0)


def test_frozen_trains_nothing_and_full_trains_everything():
    spec = tiny("compact_cnn", adapt="frozen")
    frozen = build_encoder(spec)
    set_training(frozen, spec)
    assert not trainable(frozen) and not any(module.training for module in frozen.modules())

    spec = tiny("compact_cnn", adapt="full")
    full = build_encoder(spec)
    before = snapshot(full)
    step(full, spec)
    unchanged = [key for key, tensor in full.state_dict().items() if tensor.equal(before[key])]
    assert unchanged == ["mean", "std"]


def test_targets_rank_and_last_blocks_choose_what_trains():
    lora = {"targets": ["k_proj"], "last_blocks": 1, "rank": 3}
    encoder = build_encoder(tiny("vit_tiny", lora=lora))
    shapes = {name: encoder.get_parameter(name).shape for name in trainable(encoder)}
    assert shapes == {
        "model.layers.1.attention.k_proj.lora_A.default.weight": (3, 32),
        "model.layers.1.attention.k_proj.lora_B.default.weight": (32, 3),
    }


def test_new_parameters_and_their_batch_norm_train_under_lora():
    spec, encoder = tiny("compact_cnn"), build_encoder(tiny("compact_cnn", adapt="full"))
    encoder.new_parameters = ("stages.3.",)
    add_lora(encoder, spec)
    set_training(encoder, spec)
    plain = {name for name in trainable(encoder) if "lora_" not in name}
    assert plain == {"stages.3.conv.weight", "stages.3.norm.weight", "stages.3.norm.bias"}
    assert [stage.norm.training for stage in encoder.stages] == [False, False, False, True]


def test_lora_that_cannot_apply_is_refused():
    with pytest.raises(StudyError, match=r"'v_prj'. Did you mean 'v_proj'"):
        build_encoder(tiny("vit_tiny", lora={"targets": ["q_proj", "v_prj"]}))
    with pytest.raises(StudyError, match=r"ungrouped convolution.*'conv_b'"):
        build_encoder(tiny("x3d_tiny", lora={"targets": ["conv_b"]}))
    encoder = build_encoder(tiny("cnn_tiny", adapt="full"))
    encoder.lora_targets = ()
    with pytest.raises(StudyError, match="offers no LoRA"):
        add_lora(encoder, tiny("cnn_tiny"))


def test_options_are_checked():
    with pytest.raises(StudyError, match=r"no option 'startfrom'. Did you mean 'start_from'"):
        build_encoder(tiny("i3d", options={"startfrom": "x"}))
    with pytest.raises(StudyError, match="'start_from' of backbone 'i3d' is 3"):
        build_encoder(tiny("i3d", options={"start_from": 3}))
