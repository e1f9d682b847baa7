"""Sound as float32 samples, at the level at which it was recorded."""

from collections.abc import Iterator
from itertools import groupby

import av
import numpy as np
import soxr
from av.container import InputContainer

from plica.media import limits
from plica.media.container import audio_stream, open_container
from plica.media.source import Source, Unreadable, opened

SILENCE = 1e-4
"""A swing below this is at most the dither of a 16-bit recorder with nothing plugged in."""
CANCELLED = 0.6
"""A mean this much quieter than the loudest channel has lost the voice."""


def read_audio(source: Source, rate: int) -> np.ndarray:
    """float32 mono samples: the channels' mean, or the loudest where that would cancel it."""
    return mix(read_channels(source, rate))


def read_channels(source: Source, rate: int) -> np.ndarray:
    """float32 channels x samples, at `rate` samples a second."""
    with opened(source, "audio") as file:
        with open_container(file, "audio") as container:
            parts = list(decode_sound(container))
        if not parts:
            raise Unreadable("it holds no samples")
        if not all(np.isfinite(part).all() for part, _ in parts):
            raise Unreadable("some samples are not numbers")
        if max(np.ptp(part, axis=0).max() for part, _ in parts) < SILENCE:
            raise Unreadable("the recording is silent")
        _check_length(0, sum(part.size * rate / own_rate for part, own_rate in parts))
        resampled = [resample(part, own_rate, rate) for part, own_rate in parts]
        if len({part.shape[1] for part in resampled}) > 1:
            resampled = [mix(part.T)[:, None] for part in resampled]
        channels = np.ascontiguousarray(np.concatenate(resampled).T)
        if channels.size == 0:
            raise Unreadable("the recording is too short")
    return channels


def mix(channels: np.ndarray) -> np.ndarray:
    """Mono from channels x samples."""
    mean, levels = channels.mean(axis=0), channels.std(axis=1)
    return channels[levels.argmax()] if mean.std() < CANCELLED * levels.max() else mean


def resample(samples: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """Along axis 0."""
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def decode_sound(container: InputContainer) -> Iterator[tuple[np.ndarray, int]]:
    """Samples x channels and their rate, for each stretch: joined files change both midway."""
    stream = audio_stream(container)
    promised = float((stream.duration or 0) * (stream.time_base or 0))
    if container.format.name not in ("mp3", "aac"):  # These may only guess their length.
        _check_length(promised, promised * stream.rate * stream.channels)
    seconds, count = 0.0, 0
    stretches = groupby(container.decode(stream), lambda f: (f.rate, f.layout.nb_channels))
    for (rate, _), frames in stretches:
        blocks = []
        for frame in frames:
            blocks.append(_samples(frame))
            seconds += frame.samples / rate
            count += blocks[-1].size
            _check_length(seconds, count)
        yield np.concatenate(blocks), rate
    # FLAC states its length in samples, where the others state it in bytes.
    if container.format.name == "flac" and seconds < promised - 0.001:
        raise Unreadable(f"it stops at {seconds:.2f} s of {promised:.2f} s. Copy it again")


def _check_length(seconds: float, samples: float) -> None:
    if seconds > limits.AUDIO_SECONDS or samples > limits.AUDIO_SAMPLES:
        raise Unreadable(
            f"it is over the limit of {limits.AUDIO_SECONDS:,} s or {limits.AUDIO_SAMPLES:,} "
            "samples. Cut it"
        )


def _samples(frame: av.AudioFrame) -> np.ndarray:
    stored = frame.to_ndarray()
    stored = stored.T if frame.format.is_planar else stored.reshape(frame.samples, -1)
    samples = stored.astype(np.float32)
    if stored.dtype.kind == "f":
        return samples
    samples /= 2 ** (frame.format.bits - 1)
    return samples - 1 if stored.dtype.kind == "u" else samples
