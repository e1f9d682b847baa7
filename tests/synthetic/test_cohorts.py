import csv
from collections import Counter

import numpy as np
import pytest

from plica import InputError
from plica.media import properties, read_audio, read_image, read_video
from plica.synthetic import COHORTS, generate
from plica.synthetic.larynx import Larynx
from plica.synthetic.people import enrol

COLUMNS = {
    "paralysis": {"open", "closed", "presence", "side", "type"},
    "sulcus": {"exam", "diagnosis"},
    "carcinoma": {"report", "diagnosis"},
    "dysphagia": {"swallow"},
}


def rows_of(manifest):
    return list(csv.DictReader(manifest.read_text(encoding="utf-8").splitlines()))


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("name", COHORTS)
def test_a_seed_gives_the_same_labelled_cohort(name, tmp_path):
    rows = rows_of(generate(name, tmp_path / "a", subjects=2))
    assert set(rows[0]) == {"subject", "sex", "age", "path", "synthetic"} | COLUMNS[name]
    assert {(row["subject"], row["synthetic"]) for row in rows} == {
        ("s001", "yes"),
        ("s002", "yes"),
    }
    generate(name, tmp_path / "b", subjects=2)
    generate(name, tmp_path / "c", subjects=2, seed=1)
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b") != files_of(tmp_path / "c")


def test_an_unknown_name(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'sulcus'"):
        generate("sulcos", tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_sex_and_age_are_balanced_in_every_class(seed):
    people = enrol(("a", "b", "a", "c"), 40, np.random.default_rng(seed))
    assert Counter(person.label for person in people) == {"a": 20, "b": 10, "c": 10}
    for label in "abc":
        members = [person for person in people if person.label == label]
        assert np.mean([person.sex == "male" for person in members]) == 0.5
        assert np.mean([person.age for person in members]) == pytest.approx(55, abs=3)


def test_a_mirrored_left_case_is_a_right_case():
    left, right = (Larynx(np.random.default_rng(0)) for _ in range(2))
    for larynx in (left, right):
        larynx.noise = 0
    right.pose *= [-1, 1, -1, 1]
    right.lamp *= [-1, 1]
    right.ripples[0] *= -1
    mirrored = left.draw(64, 0.1, 0.9, np.zeros(4))[:, ::-1]
    assert np.abs(right.draw(64, 0.9, 0.1, np.zeros(4)).astype(int) - mirrored).max() <= 1


def test_the_patient_s_left_fold_is_on_the_picture_s_right(tmp_path):
    def glottis_centre(path):
        return np.nonzero(read_image(path)[12:52, 12:52, 0] < 60)[1].mean()

    rows = rows_of(generate("paralysis", tmp_path, subjects=9))
    assert len({row["type"] for row in rows}) == 7
    for row in rows:
        assert row["type"].startswith(row["side"])
        assert (row["presence"] == "normal") == (row["side"] == "normal")
        assert read_video(tmp_path / row["path"], 4).shape == (4, 64, 64, 3)
    opens_toward = Counter()
    for row in rows:
        if row["type"].endswith("lateral"):
            opened, closed = (glottis_centre(tmp_path / row[key]) for key in ("open", "closed"))
            opens_toward[row["side"]] += opened - closed
    assert opens_toward["left"] < 0 < opens_toward["right"]


def test_reports_are_bilingual_and_never_name_the_diagnosis(tmp_path):
    reports = [row["report"] for row in rows_of(generate("carcinoma", tmp_path, subjects=16))]
    assert sum(report.isascii() for report in reports) == len(reports) / 2
    for word in ("carcinoma", "dysplasia", "cancer", "malign", "癌", "增生"):
        assert word not in "".join(reports).lower()


def test_both_classes_of_voice_use_every_recorder(tmp_path):
    recorders = {"normal": Counter(), "aspiration": Counter()}
    for row in rows_of(generate("dysphagia", tmp_path, subjects=10)):
        facts = properties(tmp_path / row["path"], "audio")
        recorders[row["swallow"]][facts["format"], facts["channels"]] += 1
        assert 2 < len(read_audio(tmp_path / row["path"], 8000)) / 8000 < 3.1
    assert recorders["normal"] == recorders["aspiration"]
    assert len(recorders["normal"]) == 5
