import io
import wave

import numpy as np
import pytest

from plica import InputError
from plica.media import limits, mp3_round_trip, properties, read_audio, read_channels
from plica.media.mp3 import encode_sound
from recordings import film, tone, video_bytes

TONE = tone(1, 48000)


def recorded(*channels, container="wav"):
    return encode_sound(np.stack(channels), 48000, container)


@pytest.mark.parametrize("container", ["wav", "flac", "mp3", "mp4"])
def test_formats_keep_level_and_timing(container):
    found = read_audio(recorded(TONE, TONE, container=container), 16000)
    assert found.dtype == np.float32
    assert len(found) == pytest.approx(16000, abs=400)
    assert np.abs(found[:16000] - tone())[500:-500].max() < 0.03


@pytest.mark.parametrize(("width", "channels"), [(1, 1), (3, 2), (4, 8)])
def test_sample_widths(width, channels):
    whole = np.repeat(tone() * 2.0**31, channels).astype("<i4").view("u1").reshape(-1, 4)
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, width, 16000, 0, "NONE", ""))
        writer.writeframes((whole[:, -width:] ^ (128 if width == 1 else 0)).tobytes())
    assert np.abs(read_audio(file, 16000) - tone()).max() < 0.01


@pytest.mark.parametrize(("right", "gain"), [(1, 1), (0.5, 0.75), (0, 1), (-0.9, 1)])
def test_mixing_never_loses_the_voice(right, gain):
    content = recorded(TONE, right * TONE)
    assert np.abs(read_audio(content, 48000) - gain * TONE).max() < 1e-3
    assert np.abs(read_channels(content, 48000) - [TONE, right * TONE]).max() < 1e-3


@pytest.mark.parametrize("size", [b"\0\0\0\0", b"\xff\xff\xff\xff"])
def test_an_unfinished_wav_header(size):
    before, data, after = recorded(TONE).partition(b"data")
    assert len(read_audio(before + data + size + after[4:], 48000)) == 48000


@pytest.mark.parametrize("container", ["wav", "flac", "mp3", "mp4"])
def test_half_copied_files_are_refused(container):
    content = recorded(TONE, container=container)
    with pytest.raises(InputError, match="Copy it again"):
        read_audio(content[: len(content) * 4 // 5], 16000)


def test_files_without_a_voice():
    for content, cause in [
        (recorded(0 * TONE), "silent"),
        (recorded(0 * TONE + 0.1), "silent"),
        (video_bytes(film(3)), "no sound"),
        (b"subject,path\n" * 50, "not audio"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_audio(content, 16000)


def test_the_length_limit(monkeypatch):
    monkeypatch.setattr(limits, "AUDIO_SECONDS", 0.5)
    with pytest.raises(InputError, match="over the limit"):
        read_audio(recorded(TONE), 16000)


@pytest.mark.parametrize(("rate", "seconds"), [(32000, 1), (16000, 1), (5000, 0.1)])
def test_the_mp3_round_trip(rate, seconds):
    voice = tone(seconds, rate) + tone(seconds, rate, 1370, 0.1)
    trip = mp3_round_trip(voice, rate, 64)
    assert trip.mse == pytest.approx(np.mean((trip.samples - voice) ** 2), rel=1e-4)
    assert trip.psnr == pytest.approx(10 * np.log10(np.abs(voice).max() ** 2 / trip.mse))
    assert 25 < trip.psnr < mp3_round_trip(voice, rate, 320).psnr


def test_properties():
    assert properties(recorded(TONE, TONE), "audio") == {
        "format": "wav",
        "codec": "pcm_s16le",
        "duration": 1,
        "sample_rate": 48000,
        "channels": 2,
    }
