import io

import numpy as np
import pytest
import torch

from plica.kinds.kind import DRAWS, Recording
from plica.kinds.video import Video
from plica.study.inputs import VideoInput
from recordings import film, frame_numbers, video_bytes

CPU = torch.device("cpu")
STILL = {"zoom": 0, "rotate": 0, "light": 0}


def video(**settings):
    return Video(VideoInput(kind="video", column="path", size=(24, 32), frames=4, **settings))


def numbers(clip):
    return frame_numbers(clip.movedim(1, -1).numpy() * 255)


def draws(count):
    return torch.rand(count, DRAWS, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def recording():
    return Recording(io.BytesIO(video_bytes(film(36))))


def test_training_pieces_without_draws_are_what_prediction_sees(recording):
    kind = video()
    stored, served = (kind.decode(recording, training=flag) for flag in (True, False))
    assert stored.shape == kind.blank(training=True).shape == (1, 12, 24, 32, 3)
    assert served.shape == kind.blank(training=False).shape == (1, 4, 24, 32, 3)
    assert torch.equal(kind.batch(stored, CPU), kind.batch(served, CPU))
    assert numbers(kind.batch(served, CPU)[0]) == [4, 13, 22, 31]


def test_a_segment(recording):
    segment = Recording(recording.content, start=0.4, end=0.56)
    assert frame_numbers(video().decode(segment, training=False)[0]) == [10, 11, 12, 13]


def test_jitter_moves_each_frame_by_a_third_of_the_spacing(recording):
    kind = video(augment=STILL)
    pieces = kind.decode(recording, training=True).repeat(20, axis=0)
    batch = kind.batch(pieces, CPU, draws(20))
    moves = np.array([numbers(clip) for clip in batch]) - [4, 13, 22, 31]
    assert set(moves.flat) == {-3, 0, 3}
    assert (moves.std(axis=1) > 0).any()
    assert torch.equal(kind.batch(pieces[5:6], CPU, draws(20)[5:6]), batch[5:6])
    assert kind.augments
    assert not video(augment=STILL, jitter=False).augments


def test_all_frames_of_a_clip_are_augmented_alike():
    pieces = film(1, 24, 32)[None].repeat(4, axis=1)
    kind = video(jitter=False)
    batch = kind.batch(pieces, CPU, draws(1))
    assert torch.allclose(batch, batch[:, :1].expand_as(batch), atol=1e-6)
    assert not torch.allclose(batch, kind.batch(pieces, CPU), atol=0.05)


def test_mirror(recording):
    kind = video()
    batch = kind.batch(kind.decode(recording, training=False).repeat(2, axis=0), CPU)
    mirrored = kind.mirror(batch, torch.tensor([False, True]))
    assert torch.equal(mirrored, torch.stack([batch[0], batch[1].flip(-1)]))
