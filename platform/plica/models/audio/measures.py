"""Classical measures of a voice."""

import librosa
import numpy as np

LOWEST, HIGHEST = 60, 600
"""The range of pitch, in hertz."""
MFCCS = 13

_RATE, _FRAME, _HOP = 16000, 1024, 256
# Cycles are timed on a finer grid: normal jitter is less than one sample at 16 kHz.
_FINE_RATE = 48000
_FLOOR = 1e-10


def measure(wave: np.ndarray, rate: int) -> dict[str, float]:
    """Named measures of one window, all finite and none dependent on its level.

    Jitter and shimmer are the local ones, as shares; ratios are in decibels. Where nothing is
    voiced, `pitch`, its spread, `jitter` and `shimmer` are 0.
    """
    wave = wave - wave.mean()
    wave = wave / max(np.abs(wave).max(), _FLOOR)
    wave = librosa.resample(wave, orig_sr=rate, target_sr=_RATE)
    pitch = librosa.yin(
        wave, fmin=LOWEST, fmax=HIGHEST, sr=_RATE, frame_length=_FRAME, hop_length=_HOP
    )
    power = np.abs(librosa.stft(wave, n_fft=_FRAME, hop_length=_HOP)) ** 2
    energy = power.sum(axis=0)
    power = power[:, energy >= 1e-3 * energy.max()]
    return {
        **_perturbation(*_follow_cycles(wave, pitch)),
        "cpp": _cepstral_peak_prominence(power),
        **_mfcc(power),
    }


def _follow_cycles(wave: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Steps from each glottal cycle to the stretch that best matches it.

    Returns 3 x cycles: the period in seconds, the amplitude, and the correlation with the next.
    """
    wave = librosa.resample(wave, orig_sr=_RATE, target_sr=_FINE_RATE).astype(np.float64)
    energy = np.concatenate([[0], np.cumsum(wave**2)])
    longest = _FINE_RATE // LOWEST
    cycles = []
    at, in_step = longest, False
    while at < len(wave) - 3 * longest:
        period = round(_FINE_RATE / pitch[round(at * _RATE / _FINE_RATE / _HOP)])
        if not in_step:
            at += int(np.abs(wave[at : at + period]).argmax())
        # The cycle starts just before its pulse, so that it holds that pulse's ringing alone.
        start = at - period // 4
        first, last = start + int(0.8 * period), start + int(1.2 * period)
        own = energy[start + period] - energy[start]
        others = energy[first + period : last + period + 1] - energy[first : last + 1]
        match = np.correlate(wave[first : last + period], wave[start : start + period])
        offset, likeness = _peak(match / np.sqrt(own * others + _FLOOR))
        lag = first - start + offset
        cycles.append((lag / _FINE_RATE, np.sqrt(own), likeness))
        at, in_step = at + round(lag), likeness > 0.8
    return np.array(cycles).reshape(-1, 3).T


def _peak(values: np.ndarray) -> tuple[float, float]:
    """The place and height of the maximum, between samples, by a parabola."""
    best = int(values.argmax())
    if best in (0, len(values) - 1):
        return best, values[best]
    before, top, after = values[best - 1 : best + 2]
    shift = (before - after) / (2 * (before - 2 * top + after))
    return best + shift, top - (before - after) * shift / 4


def _perturbation(
    periods: np.ndarray, amplitudes: np.ndarray, likeness: np.ndarray
) -> dict[str, float]:
    loud = amplitudes > 0.03 * amplitudes.max(initial=0)
    periodic = loud & (likeness > 0.6)
    # A jump in period is a break or a change of octave, not jitter. 1.3 is Praat's limit.
    pairs = periodic[1:] & periodic[:-1] & (np.abs(np.diff(np.log(periods))) < np.log(1.3))
    harmonic = likeness[loud].clip(1e-2, 1 - 1e-5)
    hnr = np.mean(10 * np.log10(harmonic / (1 - harmonic))) if loud.any() else -20
    if not pairs.any():
        return dict.fromkeys(("voiced", "pitch", "pitch_spread", "jitter", "shimmer"), 0.0) | {
            "hnr": float(hnr)
        }
    voiced = periods[1:][pairs]
    return {
        "voiced": voiced.sum() / periods[1:].sum(),
        "pitch": 1 / np.median(voiced),
        "pitch_spread": 12 * np.log2(voiced).std(),
        "jitter": np.abs(np.diff(periods))[pairs].mean() / voiced.mean(),
        "shimmer": np.abs(np.diff(amplitudes))[pairs].mean() / amplitudes[1:][pairs].mean(),
        "hnr": float(hnr),
    }


def _cepstral_peak_prominence(power: np.ndarray) -> float:
    """The mean height of the cepstrum's pitch peak over its trend. `power` is bins x frames."""
    cepstrum = np.fft.irfft(librosa.power_to_db(power, top_db=100), axis=0)
    quefrencies = np.arange(_RATE // 1000, _FRAME // 2)
    level = 10 * np.log10(cepstrum[quefrencies] ** 2 + _FLOOR)
    slope, intercept = np.polyfit(quefrencies, level, 1)
    above = level - (quefrencies[:, None] * slope + intercept)
    in_range = (quefrencies >= _RATE / HIGHEST) & (quefrencies <= _RATE / LOWEST)
    return float(above[in_range].max(axis=0).mean())


def _mfcc(power: np.ndarray) -> dict[str, float]:
    mel = librosa.feature.melspectrogram(S=power, sr=_RATE, n_mels=40)
    # The zeroth coefficient is the level, which says more of the microphone than of the voice.
    rows = librosa.feature.mfcc(S=librosa.power_to_db(mel), n_mfcc=MFCCS + 1)[1:]
    means = {f"mfcc{n}": float(row.mean()) for n, row in enumerate(rows, 1)}
    return means | {f"mfcc{n}_spread": float(row.std()) for n, row in enumerate(rows, 1)}
