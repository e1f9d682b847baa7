"""The video families: sizes, shapes, and whether they see the order of frames."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from plica.errors import InputError, StudyError
from plica.models.build import build_encoder, set_training
from plica.models.table import BUILT_IN
from plica.models.video.tsm import shift
from plica.study.inputs import ImageInput, VideoInput


def classifier(width):
    return 400 * (width + 1)


TPN_AUXILIARY_HEAD = 1024 * 2048 * 9 + 2 * 2048 + classifier(2048)
HEADLESS_PARAMETERS = {
    "c3d": 77_995_776,
    "i3d": 28_043_472 - classifier(2048),
    "slowfast": 34_566_488 - classifier(2304),
    "timesformer": 121_566_352 - classifier(768),
    "uniformerv2": 114_244_608,
    "tsm": 23_508_032,
    "tpn": 91_498_336 - classifier(2048) - TPN_AUXILIARY_HEAD,
    "x3d": pytest.approx(3.79e6 - classifier(2048), abs=5e3),
    "videomae": pytest.approx(86.5e6 - classifier(768), abs=5e4),
}
FAMILIES = list(HEADLESS_PARAMETERS)
TINY = [f"{name}_tiny" for name in FAMILIES]


def video(backbone, **settings):
    defaults = BUILT_IN["video"][backbone].defaults
    return VideoInput(kind="video", column="clip", backbone=backbone, **(defaults | settings))


def drifting_spots(count, generator):
    """Generated clips of a spot that drifts to the right, each followed by its reverse."""

    def uniform(low, high):
        return low + (high - low) * torch.rand(count, 1, 1, 1, 1, generator=generator)

    time, pixels = torch.linspace(0, 1, 8).view(8, 1, 1, 1), torch.arange(32.0)
    x, y = uniform(3, 11) + time * uniform(12, 18), uniform(8, 24)
    spot = torch.exp(-((pixels - x) ** 2 + (pixels[:, None] - y) ** 2) / uniform(20, 50))
    noise = torch.rand(count, 8, 3, 32, 32, generator=generator)
    clips = uniform(0.1, 0.3) + uniform(0.4, 0.6) * spot + 0.1 * noise
    return torch.cat([clips, clips.flip(1)]), torch.arange(2).repeat_interleave(count)


@pytest.mark.parametrize("name", FAMILIES)
def test_full_size_has_the_published_parameter_count(name):
    with torch.device("meta"):
        encoder = build_encoder(video(name, pretrained=False))
    assert sum(p.numel() for p in encoder.parameters()) == HEADLESS_PARAMETERS[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", TINY)
def test_tiny_tells_unseen_clips_from_their_reverse(name):
    torch.manual_seed(0)
    generator = torch.Generator().manual_seed(0)
    encoder = build_encoder(video(name))
    model = nn.Sequential(encoder, nn.LazyLinear(2)).train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-3)
    learnt = 0
    for _ in range(400):
        clips, labels = drifting_spots(4, generator)
        loss = functional.cross_entropy(model(clips), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        learnt = learnt + 1 if loss < 0.15 else 0
        if learnt == 20:  # long enough for batch-norm statistics to settle
            break
    clips, labels = drifting_spots(32, generator)
    with torch.no_grad():
        assert (model.eval()(clips).argmax(1) == labels).float().mean() >= 0.9


@pytest.mark.parametrize("name", [*TINY, "cnn_tiny"])
def test_a_clip_of_another_shape_is_an_error(name):
    encoder = build_encoder(video(name))
    for shape in [(16, 3, 32, 32), (4, 3, 32, 32), (8, 3, 64, 64), (3, 8, 32, 32)]:
        with pytest.raises(InputError, match=r"built for examples of shape \(8, 3, 32, 32\)"):
            encoder(torch.rand(1, *shape))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("slowfast_tiny", {"frames": 6}, "`frames` to be a multiple of 4"),
        ("i3d_tiny", {"frames": 7}, "`frames` to be a multiple of 2"),
        ("videomae_tiny", {"frames": 7}, "`frames` to be a multiple of 2"),
        ("timesformer_tiny", {"size": 36}, "`size` to be a multiple of 8"),
        ("uniformerv2_tiny", {"size": (32, 36)}, "`size` to be a multiple of 8"),
        ("c3d", {"frames": 32}, "`frames: 16`"),
        ("i3d", {"weights": "a.pth", "options": {"start_from": "b.pth"}}, "Keep one"),
        ("tpn", {"options": {"start_from": "b.pth"}}, "untrained pyramid"),
        *[(name, {"pretrained": True}, "no published weights") for name in TINY],
    ],
)
def test_settings_that_cannot_work_are_refused(name, settings, message):
    with pytest.raises(StudyError, match=message):
        build_encoder(video(name, **settings))


@pytest.mark.parametrize("name", [*TINY, "cnn_tiny", "vit_tiny"])
def test_another_shape_trains_every_parameter_and_gives_a_heat_grid(name):
    encoder = build_encoder(video(name, frames=16, size=(32, 64)))
    seen = []
    encoder.heat_layer().register_forward_hook(lambda *call: seen.append(call[2]))
    features = encoder(torch.rand(1, 16, 3, 32, 64))
    seen[0].retain_grad()
    (features * torch.randn_like(features)).sum().backward()

    assert [key for key, p in encoder.named_parameters() if p.grad is None] == []
    _, frames, rows, columns = encoder.as_grid(seen[0]).shape
    assert frames > 1 and columns == 2 * rows
    assert encoder.as_grid(seen[0].grad).abs().sum() > 0


@pytest.mark.parametrize("name", TINY)
def test_a_clips_features_do_not_depend_on_its_batch(name):
    encoder, clips = build_encoder(video(name)), torch.rand(3, 8, 3, 32, 32)
    torch.testing.assert_close(encoder(clips)[1:2], encoder(clips[1:2]), atol=1e-4, rtol=1e-4)


def test_shift_borrows_an_eighth_from_each_neighbour():
    frames = torch.tensor([1.0, 2, 3]).view(1, 1, 3, 1, 1).expand(1, 8, 3, 1, 1)
    assert shift(frames).view(8, 3).tolist() == [[2, 3, 0], [0, 1, 2]] + [[1, 2, 3]] * 6


def test_an_image_backbone_reads_each_frame_as_it_reads_a_still():
    clips = torch.rand(2, 8, 3, 32, 32)
    encoder = build_encoder(video("cnn_tiny"))
    still = build_encoder(
        ImageInput(kind="image", column="c", backbone="cnn_tiny", size=32, pretrained=False)
    )
    still.load_state_dict(encoder.image.state_dict())
    torch.testing.assert_close(encoder(clips)[1], still(clips[1]))


@pytest.mark.long
@pytest.mark.parametrize("name", FAMILIES)
def test_full_size_trains(name):
    torch.manual_seed(0)
    spec = video(name, pretrained=False, adapt="full")
    encoder = build_encoder(spec)
    model = nn.Sequential(encoder, nn.LazyLinear(7))
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
    clip, label = torch.rand(1, spec.frames, 3, *spec.shape), torch.tensor([3])
    set_training(encoder, spec)
    losses = []
    for _ in range(3):
        torch.manual_seed(1)  # the same dropout, so that the losses compare
        loss = functional.cross_entropy(model(clip), label)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert all(p.grad.isfinite().all() for p in encoder.parameters())
