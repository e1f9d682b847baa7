"""How far recording devices and mp3 change the sound."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from plica.audit import names
from plica.audit.cohort_table import FEWEST_SUBJECTS
from plica.audit.covariates import Covariate
from plica.audit.measured import of_pieces, remembered
from plica.audit.signatures import band_levels
from plica.data.cache import Cache
from plica.data.cells import Cell, open_media
from plica.data.cohort import Cohort
from plica.kinds.audio import Audio
from plica.kinds.kind import Recording
from plica.media import mp3_round_trip
from plica.storage import digest
from plica.study.inputs import AudioInput, Input
from plica.study.load import StudyFile

_MOST_DEVICES = 8
_MP3_RECORDINGS = 16


def device_similarity(
    name: str, spec: Input, cohort: Cohort, covariates: list[Covariate], cache: Cache
) -> list[dict[str, Any]]:
    """The cosine between each two devices' mean spectra, every subject weighing the same."""
    devices = _devices(name, covariates)
    if devices is None:
        return []
    recorded = np.array([bool(cell.value) for cell in cohort.cells[name]]) & (devices != "")
    levels = pd.DataFrame(of_pieces(band_levels, spec, cohort.cells[name], cache))[recorded]
    by_subject = levels.groupby([devices[recorded], cohort.subjects[recorded]]).mean()
    sizes, means = by_subject.groupby(level=0).size(), by_subject.groupby(level=0).mean()
    spectra = means.div(np.linalg.norm(means, axis=1), axis=0)
    shown = sorted(sizes[sizes >= FEWEST_SUBJECTS].nlargest(_MOST_DEVICES).index)
    return [
        {
            "device": one,
            "other device": other,
            "subjects": [int(sizes[one]), int(sizes[other])],
            "cosine similarity": round(float(spectra.loc[one] @ spectra.loc[other]), 4),
        }
        for one, other in combinations(shown, 2)
    ]


def mp3_losses(name: str, loaded: StudyFile, cohort: Cohort, cache: Cache) -> list[dict[str, Any]]:
    """For each bit rate that a trial may use, the error on recordings from all over the table."""
    specs = [point.settings.inputs.get(name) for point in loaded.variants]
    by_kbps = {s.mp3_kbps: s for s in specs if isinstance(s, AudioInput) and s.mp3_kbps}
    recorded = [cell for cell in cohort.cells[name] if cell.value]
    cells = recorded[:: max(1, -(-len(recorded) // _MP3_RECORDINGS))]
    rows = []
    for kbps, spec in sorted(by_kbps.items()) if cells else ():
        key = digest("mp3", kbps, spec.rate, spec.split_stereo, [cell.digest for cell in cells])
        mse, psnr = remembered(key, partial(_round_trips, spec, kbps, cells), cache).mean(axis=0)
        rows.append(
            {
                "kbit/s": kbps,
                "recordings": len(cells),
                "mean MSE": float(f"{mse:.3g}"),
                "mean PSNR (dB)": round(float(psnr), 1),
            }
        )
    return rows


def _devices(name: str, covariates: list[Covariate]) -> np.ndarray | None:
    """Each row's device: a column that names it or, failing that, how its file was written."""
    for covariate in covariates:
        if covariate.input is None and names.suggests(covariate.name, names.DEVICE):
            return covariate.cells.to_numpy(object)
    units = {"codec": "", "sample_rate": " Hz", "channels": " ch"}
    parts = [c.cells + units[c.name] for c in covariates if c.input == name and c.name in units]
    return np.array([" ".join(row) for row in zip(*parts, strict=True)], object) if parts else None


def _round_trips(spec: AudioInput, kbps: int, cells: list[Cell]) -> np.ndarray:
    trips = []
    for cell in cells:  # the cache holds only what mp3 left of them
        with open_media(cell.value) as file:
            trips.append(mp3_round_trip(Audio(spec).voices(Recording(file))[0], spec.rate, kbps))
    return np.array([(trip.mse, trip.psnr) for trip in trips])
