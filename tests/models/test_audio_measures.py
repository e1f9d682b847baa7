import numpy as np
import pytest
import torch

from plica.errors import StudyError
from plica.models.audio.acoustic import acoustic
from plica.models.audio.measures import measure
from plica.study.inputs import AudioInput

RATE = 16000


def vowel(pitch=140, jitter=0.0, shimmer=0.0, hnr=None, rate=RATE):
    """Two seconds of ringing pulses, with the local jitter and shimmer that they came to have."""
    rng = np.random.default_rng(0)
    count = 2 * pitch + 8
    periods = (1 + jitter * rng.standard_normal(count)) / pitch
    heights = 1 + shimmer * rng.standard_normal(count)
    time = np.arange(2 * rate) / rate
    wave = np.zeros_like(time)
    for onset, height in zip(np.cumsum(periods) - 4 / pitch, heights, strict=True):
        near = slice(*np.searchsorted(time, [onset, onset + 0.02]))
        since = time[near] - onset
        formants = np.sin(2 * np.pi * 700 * since) + 0.5 * np.sin(2 * np.pi * 1200 * since)
        wave[near] += height * np.exp(-since * 900) * formants
    if hnr is not None:
        wave += wave.std() * 10 ** (-hnr / 20) * rng.standard_normal(len(wave))
    local = [np.abs(np.diff(values)).mean() / values.mean() for values in (periods, heights)]
    return wave.astype(np.float32), *local


@pytest.mark.parametrize(("pitch", "rate"), [(80, RATE), (137, 8000), (220, 44100), (410, RATE)])
def test_a_steady_vowel_has_its_pitch_and_no_perturbation(pitch, rate):
    found = measure(vowel(pitch, rate=rate)[0], rate)
    assert found["pitch"] == pytest.approx(pitch, rel=0.005)
    assert found["voiced"] > 0.95
    assert found["jitter"] < 0.002
    assert found["shimmer"] < 0.005
    assert found["hnr"] > 25


@pytest.mark.parametrize("pitch", [110, 210])
@pytest.mark.parametrize("amount", [0.003, 0.01, 0.02])
def test_jitter(pitch, amount):
    wave, jitter, _ = vowel(pitch, jitter=amount)
    found = measure(wave, RATE)
    assert found["jitter"] == pytest.approx(jitter, rel=0.1)
    assert found["shimmer"] < 0.015


@pytest.mark.parametrize("amount", [0.02, 0.1])
def test_shimmer(amount):
    wave, _, shimmer = vowel(shimmer=amount)
    found = measure(wave, RATE)
    assert found["shimmer"] == pytest.approx(shimmer, rel=0.1)
    assert found["jitter"] < 0.001


def test_noise_sets_the_harmonic_ratio_and_lowers_the_cepstral_peak():
    levels = [25, 15, 5]
    found = [measure(vowel(hnr=level)[0], RATE) for level in levels]
    assert [row["hnr"] for row in found] == pytest.approx(levels, abs=1)
    assert found[0]["cpp"] > found[1]["cpp"] > found[2]["cpp"]


def test_noise_alone_is_not_voiced():
    assert measure(np.random.default_rng(0).standard_normal(2 * RATE), RATE)["voiced"] < 0.02


def test_level_changes_nothing():
    wave = vowel(jitter=0.01, shimmer=0.03, hnr=20)[0]
    assert measure(wave / 64, RATE) == pytest.approx(measure(wave, RATE), rel=1e-3)


@pytest.mark.parametrize("samples", [RATE // 10, RATE])
def test_features_are_finite_and_moderate_whatever_is_heard(samples):
    encoder = acoustic(AudioInput(kind="audio", column="path", backbone="acoustic"), None)
    waves = torch.zeros(5, samples)
    waves[1] = 0.5
    waves[2, samples // 2] = 1
    waves[3] = torch.randn(samples, generator=torch.Generator().manual_seed(0))
    waves[4] = torch.from_numpy(vowel(hnr=20)[0][:samples])
    features = encoder(*encoder.prepare(waves))
    assert features.shape == (5, 33)
    assert features.abs().max() < 10


def test_there_is_nothing_to_train():
    with pytest.raises(StudyError, match="adapt: frozen"):
        acoustic(AudioInput(kind="audio", column="path", backbone="acoustic", adapt="full"), None)
