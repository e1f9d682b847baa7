"""Files as clinics bring them, each compared with a clean twin."""

import csv
from pathlib import Path

import numpy as np
import pytest

from plica import InputError
from plica.media import properties, read_audio, read_image, read_video

TABLE = Path(__file__).parents[3] / "shared/media-cases/cases.csv"
CASES = list(csv.DictReader(TABLE.read_text().splitlines())) if TABLE.exists() else []
RATE = 16000
READERS = {
    "image": read_image,
    "video": lambda source: read_video(source, 16),
    "audio": lambda source: read_audio(source, RATE),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_case(case):
    path, kind = TABLE.parent / case["file"], case["file"].split("/")[0]
    read = READERS[kind]
    if case["expect"] == "refuse" or path.suffix == ".dcm":
        with pytest.raises(InputError, match=path.name):
            read(path)
        return
    found = read(path)
    assert found.dtype == (np.float32 if kind == "audio" else np.uint8)
    assert found.std() > 0
    assert properties(path, kind)["format"]
    if case["expect"] == "same":
        twin = read(TABLE.parent / case["twin"])
        if kind == "audio":
            assert_same_sound(found, twin)
        else:
            assert found.shape == twin.shape
            error = np.abs(found.astype(np.int16) - twin)
            assert error.mean() < {"image": 3, "video": 4}[kind]
            if "interlaced" in path.name:
                assert (error > 20).mean() < 0.001


def assert_same_sound(found, twin):
    assert abs(len(found) - len(twin)) < 0.06 * RATE
    middle = twin[: len(twin) - 1000]
    delay = np.correlate(found[: len(twin)], middle).argmax()
    aligned = found[delay : delay + len(middle)]
    assert np.corrcoef(aligned, middle)[0, 1] > 0.99
    assert aligned.std() == pytest.approx(middle.std(), rel=0.1)
