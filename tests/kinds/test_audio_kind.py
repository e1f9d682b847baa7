import io

import numpy as np
import pytest
import torch

from plica.kinds.audio import LEVEL, MAX_WINDOWS, Audio
from plica.kinds.kind import DRAWS, Recording
from plica.media.mp3 import encode_sound
from plica.study.inputs import AudioInput
from recordings import tone

CPU = torch.device("cpu")


def audio(**settings):
    return Audio(AudioInput(kind="audio", column="path", **{"window": 1.0, **settings}))


def decode(*channels, **settings):
    file = io.BytesIO(encode_sound(np.stack(channels), 16000, "wav"))
    return audio(**settings).decode(Recording(file), training=False)


def pitch(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * 16000 / len(samples))


def test_windows_reach_the_tail():
    pieces = decode(np.concatenate([tone(2), tone(0.25, hertz=440)]))
    assert pieces.shape == (3, 16000)
    assert pieces.dtype == np.float32
    assert [pitch(piece[-4000:]) for piece in pieces] == [220, 220, 440]


def test_a_long_recording_gives_a_bounded_count():
    assert len(decode(tone(5), window=0.1)) == MAX_WINDOWS


def test_a_short_recording_is_looped():
    (piece,) = decode(tone(0.25))
    assert np.array_equal(piece[:4000], piece[12000:])
    assert piece.shape == audio().blank(training=True)[0].shape


def test_silence_clicks_and_level_make_no_difference():
    padded = np.pad(tone(2, level=0.05), 16000)
    padded[3000] = 0.9
    assert np.abs(decode(padded) - decode(tone(2))).max() < 1e-3
    assert decode(padded).std() == pytest.approx(LEVEL, rel=0.01)
    assert len(decode(padded, trim_silence=False)) == 4


def test_split_stereo_skips_an_unused_channel():
    both = decode(tone(), tone(hertz=330), split_stereo=True)
    assert [pitch(piece) for piece in both] == [220, 330]
    assert [pitch(piece) for piece in decode(0 * tone(), tone(), split_stereo=True)] == [220]
    assert len(decode(tone(), tone(hertz=330))) == 1


def test_mp3_changes_the_samples_slightly():
    assert 0 < (decode(tone(), mp3_kbps=64) - decode(tone())).std() < 0.05 * LEVEL


def test_gain_and_roll_follow_the_draws():
    pieces = np.zeros((3, 16000), np.float32)
    pieces[:, 0] = 1
    draws = torch.tensor([0, 0.5, 0.75])[:, None].expand(3, DRAWS)
    peaks, places = audio().batch(pieces, CPU, draws).max(dim=1)
    assert (20 * peaks.log10()).tolist() == pytest.approx([-6, 0, 3], abs=1e-4)
    assert places.tolist() == [14000, 0, 1000]
    assert np.array_equal(audio().batch(pieces, CPU), pieces)
    assert not audio(augment={"gain": 0, "roll": 0}).augments
