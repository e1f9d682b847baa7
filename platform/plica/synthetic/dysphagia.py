"""A sustained /a/. After aspiration it is wet: rough, breathy and gurgling."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from plica.media.mp3 import encode_sound
from plica.synthetic.people import Person

SUBJECTS = 80
CLASSES = ("normal", "aspiration")
TAKES = 2
RATE = 24_000
SEPARATION = 2.4
"""Standard deviations of wetness between the classes, which caps the AUROC at 0.955."""
RECORDERS = (("wav", 1), ("mp3", 2), ("m4a", 1), ("wav", 2), ("mp3", 1))
"""Suffix and channels. An odd number of them, so that they do not fall in step with sex."""


def examine(person: Person, folder: Path) -> Iterator[dict[str, str]]:
    rng = person.rng
    severity = rng.normal(SEPARATION * (CLASSES.index(person.label) - 0.5))
    wetness = 1 / (1 + np.exp(-severity))
    female = person.sex == "female"
    pitch = (205 if female else 120) * rng.lognormal(0, 0.12)
    formants = np.array([730, 1150, 2500, 3500]) * (1.14 if female else 1) * rng.normal(1, 0.05, 4)
    suffix, channels = RECORDERS[person.rank % len(RECORDERS)]
    for take in range(TAKES):
        vowel = _vowel(rng.uniform(2, 2.6), pitch * rng.lognormal(0, 0.03), formants, wetness, rng)
        voice = np.pad(vowel, rng.integers(RATE // 20, RATE // 5, 2)) * rng.uniform(0.03, 0.12)
        room = rng.normal(0, rng.uniform(1e-4, 5e-4), (channels, len(voice)))
        sound = (voice * rng.uniform(0.8, 1, (channels, 1)) + room).clip(-1, 1)
        path = f"media/{person.id}_{take}.{suffix}"
        (folder / path).write_bytes(encode_sound(sound, RATE, suffix.replace("m4a", "mp4"), 64))
        yield {"path": path, "swallow": person.label}


def _vowel(
    seconds: float, pitch: float, formants: np.ndarray, wetness: float, rng: np.random.Generator
) -> np.ndarray:
    """Glottal pulses and breath through a vocal tract, at an RMS near 1."""
    count = 1024 * round(seconds * RATE / 1024)
    time = np.arange(count) / RATE

    def wander(hertz: float) -> np.ndarray:
        knots = round(seconds * hertz) + 2
        return np.interp(time, np.linspace(0, time[-1], knots), rng.normal(size=knots))

    jitter = (0.002 + 0.03 * wetness) * wander(pitch)
    cycles = np.cumsum(pitch * (1 + 0.012 * wander(3) + jitter)) / RATE
    flow = np.sin(np.pi * np.minimum(cycles % 1 / 0.6, 1) ** 2) ** 2
    pulses = np.diff(flow, prepend=0)
    breath = rng.normal(size=count) * (0.3 + flow) * (0.01 + 0.35 * wetness**2)
    gurgle = (1 + 0.5 * wetness * wander(25)).clip(0.1)
    source = (pulses / pulses.std() + breath) * gurgle

    hertz = np.fft.rfftfreq(count, 1 / RATE)
    tract = sum(1 / (1 + 1j * (hertz - formant) / (50 + 0.02 * formant)) for formant in formants)
    sound = np.fft.irfft(np.fft.rfft(source) * tract, count)
    fade = (np.minimum(time, time[-1] - time) / 0.06).clip(0, 1)
    return sound / sound.std() * fade
