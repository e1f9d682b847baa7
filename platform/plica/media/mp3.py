"""Writing sound, and what a pass through mp3 does to it."""

import io
from dataclasses import dataclass

import av
import numpy as np

from plica.media.audio import decode_sound, resample
from plica.media.container import open_container

CODECS = {"wav": "pcm_s16le", "mp3": "libmp3lame", "mp4": "aac", "flac": "flac"}
MP3_RATES = (32_000, 44_100, 48_000)
"""The rates at which mp3 offers every bit rate from 32 to 320 kbit/s."""


@dataclass(frozen=True)
class RoundTrip:
    samples: np.ndarray
    """As long as the original, and aligned with it."""
    mse: float
    psnr: float
    """In decibels, relative to the original's peak."""


def mp3_round_trip(samples: np.ndarray, rate: int, kbps: int = 64) -> RoundTrip:
    """Mono float32 samples after encoding and decoding, and how far they moved."""
    mp3_rate = rate if rate in MP3_RATES else 44_100
    # The encoder's padding is trimmed reliably only from a file of several frames.
    padded = np.pad(resample(samples, rate, mp3_rate), (0, 4096))
    encoded = io.BytesIO(encode_sound(padded[None], mp3_rate, "mp3", kbps))
    with open_container(encoded, "audio") as container:
        ((decoded, _),) = decode_sound(container)
    restored = resample(decoded[:, 0], mp3_rate, rate)[: len(samples)]
    mse = np.mean(np.square(restored - samples, dtype=np.float64))
    with np.errstate(divide="ignore", invalid="ignore"):
        psnr = 10 * np.log10(np.abs(samples).max() ** 2 / mse)
    return RoundTrip(restored, float(mse), float(psnr))


def encode_sound(channels: np.ndarray, rate: int, container: str, kbps: int = 128) -> bytes:
    """A `wav`, `mp3`, `mp4` or `flac` file of one or two channels x samples."""
    layout = ("mono", "stereo")[len(channels) - 1]
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(channels, np.float32), "fltp", layout)
    frame.rate, frame.pts = rate, 0
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(CODECS[container], rate, layout=layout, bit_rate=kbps * 1000)
        assert isinstance(stream, av.AudioStream)
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()
