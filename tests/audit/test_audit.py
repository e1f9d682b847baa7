import json
import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from making import prepared_study
from plica.audit import audit
from plica.audit.duplicates import close_pairs
from plica.data.cache import Cache
from plica.media import read_audio, read_image, stream_video
from plica.media.mp3 import encode_sound
from plica.synthetic import COHORTS, generate
from recordings import video_bytes

pytestmark = pytest.mark.slow


def read(manifest):
    table = pd.read_csv(manifest, dtype=str, keep_default_na=False)
    return table.assign(path=f"{manifest.parent}/" + table["path"])


def audited(folder, table, name="carcinoma", overrides=None):
    table.to_csv(folder / "manifest.csv", index=False)
    return audit(prepared_study(folder, folder / "manifest.csv", name, overrides)[0], Cache())


def found(result, kind, key="column"):
    return [finding.get(key) for finding in result.findings if finding["kind"] == kind]


def by_subject(table, draw):
    """`draw(ill, rng)` once for each subject."""
    rng = np.random.default_rng(0)
    first = table.drop_duplicates("subject").set_index("subject")["diagnosis"]
    return table["subject"].map(first.map(lambda label: draw(label == "carcinoma", rng)))


@pytest.fixture
def table(cohorts):
    return read(cohorts("carcinoma", 80))


@pytest.mark.parametrize("name", COHORTS)
def test_a_clean_cohort_has_no_findings(tmp_path, cohorts, name):
    assert audited(tmp_path, read(cohorts(name)), name).findings == []


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", COHORTS)
def test_full_clean_cohorts_have_no_findings(tmp_path, name, seed):
    table = read(generate(name, tmp_path / "data", seed=seed))
    overrides = {
        "sulcus": {"data.where": {}, "inputs.frame.size": 96},
        "paralysis": {"tasks.type": {"column": "type"}, "inputs.clip.size": 64},
        "dysphagia": {"inputs.voice.window": 2},
    }
    assert audited(tmp_path, table, name, overrides.get(name)).findings == []


def test_a_confounder_is_named_and_gives_the_baseline(tmp_path, table):
    table["age"] = by_subject(table, lambda ill, rng: round(rng.normal(50 + 18 * ill, 10)))
    result = audited(tmp_path, table)
    assert found(result, "shortcut") == ["age"]
    risks, ill = result.baselines["diagnosis"], table["diagnosis"] == "carcinoma"
    assert risks.shape == (160, 2)
    assert np.allclose(risks.sum(axis=1), 1)
    auroc = stats.mannwhitneyu(risks[ill, 1], risks[~ill, 1]).statistic / 80**2
    assert result.findings[0]["auroc"] == pytest.approx(auroc, abs=0.05)
    assert auroc > 0.8


def test_useless_covariates_give_the_prevalence(tmp_path, table):
    assert np.allclose(audited(tmp_path, table).baselines["diagnosis"], 0.5)


def test_weak_covariates_are_found_together(tmp_path, table):
    draws = by_subject(table, lambda ill, rng: rng.normal(0.5 * ill, 1, 12))
    table[[f"measure_{letter}" for letter in "abcdefghijkl"]] = np.stack(draws).round(1)
    assert None in found(audited(tmp_path, table), "shortcut")


def test_the_files_own_properties_are_shortcuts(tmp_path, table):
    for row in table.index[table["diagnosis"] == "carcinoma"]:
        Image.open(table.loc[row, "path"]).save(tmp_path / f"{row}.png")
        table.loc[row, "path"] = f"{row}.png"
    (finding,) = audited(tmp_path, table).findings
    assert (finding["kind"], finding["column"], finding["input"]) == ("shortcut", "format", "frame")


def test_restatements_and_ids_are_no_shortcuts_but_a_hospital_is(tmp_path, table):
    ill = table["diagnosis"] == "carcinoma"
    order = table.sort_values("diagnosis")["subject"].drop_duplicates()
    table["entry"] = table["subject"].map({name: at for at, name in enumerate(order)})
    table["PatientNo"] = table["entry"] * 7
    table["histopathology"] = by_subject(table, lambda ill, rng: "ab"[ill] + rng.choice(["1", "2"]))
    table["second_opinion"] = table["diagnosis"].mask(table["subject"] == "s001", "unsure")
    table["hospital"] = table["zq"] = np.where(ill, "north", "south")
    table["recorded"] = by_subject(
        table, lambda ill, rng: f"{2018 + ill + rng.integers(2)}-0{rng.integers(1, 9)}-11"
    )
    result = audited(tmp_path, table)
    assert found(result, "shortcut") == ["hospital", "recorded"]
    assert found(result, "same_as_label") == ["zq"]
    declared = audited(tmp_path, table, overrides={"data.subgroups": ["zq", "histopathology"]})
    assert found(declared, "shortcut") == ["hospital", "zq", "recorded"]


def test_a_vague_name_does_not_hide_a_perfect_confounder(tmp_path, table):
    table["image_type"] = np.where(table["diagnosis"] == "carcinoma", "narrow", "white")
    table["nbi"] = (table["diagnosis"] == "carcinoma").astype(int)
    result = audited(tmp_path, table)
    assert (found(result, "shortcut"), found(result, "same_as_label")) == (["nbi"], ["image_type"])
    declared = audited(tmp_path, table, overrides={"data.subgroups": ["image_type"]})
    assert found(declared, "shortcut") == ["image_type", "nbi"]


def test_a_report_that_only_the_ill_have_is_a_shortcut(tmp_path, table):
    table.loc[table["diagnosis"] != "carcinoma", "report"] = ""
    result = audited(tmp_path, table, overrides={"inputs.report.modality_dropout": 0.1})
    assert (found(result, "shortcut"), found(result, "shortcut", "input")) == (
        ["presence"],
        ["report"],
    )


def test_the_locked_labels_are_never_read(tmp_path, table):
    table["age"] = by_subject(table, lambda ill, rng: round(rng.normal(50 + 18 * ill, 10)))
    table["part"] = np.where(table["subject"] > "s060", "test", "development")
    overrides = {"validation.test": {"column": "part"}}
    before = audited(tmp_path, table, overrides=overrides)
    table.loc[table["part"] == "test", "diagnosis"] = "carcinoma"
    after = audited(tmp_path, table, overrides=overrides)
    assert found(before, "shortcut") == ["age"]
    assert (after.findings, after.tables) == (before.findings, before.tables)
    assert np.array_equal(after.baselines["diagnosis"], before.baselines["diagnosis"])
    assert after.baselines["diagnosis"][table["part"] == "test", 1].std() > 0.1


@pytest.mark.parametrize(
    ("sentence", "words"),
    [(" Suspect Cancer.", ["cancer"]), (" 考虑喉癌。", ["癌"]), (" Carcinomatous.", ["carcinom"])],
)
def test_reports_that_name_the_label_until_they_are_masked(tmp_path, table, sentence, words):
    leaking = (table["diagnosis"] == "carcinoma") & (table["subject"] < "s020")
    table.loc[leaking, "report"] += sentence
    result = audited(tmp_path, table)
    assert found(result, "label_in_text", "words") == [words]
    assert f"{leaking.sum() // 2} of 80 subjects" in result.findings[0]["message"]
    assert audited(tmp_path, table, overrides={"inputs.report.mask": words}).findings == []


def test_a_word_that_only_one_class_has_is_a_label_too(tmp_path, table):
    table.loc[table["diagnosis"] == "carcinoma", "report"] += " Oncology."
    assert found(audited(tmp_path, table), "label_in_text", "words") == [["oncology"]]


def encode_again(source, folder):
    if source.endswith(".jpg"):
        Image.open(source).resize((120, 120)).save(folder / "copy.jpg", quality=70)
        return "copy.jpg"
    if source.endswith(".mp4"):
        frames = [frame for _, frame in stream_video(source)]
        (folder / "copy.mp4").write_bytes(video_bytes(frames, crf="26"))
        return "copy.mp4"
    voice = 0.5 * read_audio(source, 44100)[None]
    (folder / "copy.mp3").write_bytes(encode_sound(voice, 44100, "mp3", 96))
    return "copy.mp3"


@pytest.mark.parametrize("name", ["carcinoma", "paralysis", "dysphagia"])
def test_a_recording_encoded_again_is_found(tmp_path, cohorts, name):
    table = read(cohorts(name))
    table.loc[31, "path"] = encode_again(table.loc[4, "path"], tmp_path)
    table.loc[40, "path"] = str(shutil.copy(table.loc[9, "path"], tmp_path))
    table.loc[21, "path"] = table.loc[20, "path"]  # of one subject
    result = audited(tmp_path, table, name)
    assert found(result, "duplicate", "lines") == [[[11, 42]], [[6, 33]]]
    assert found(result, "duplicate", "exact") == [True, False]


@pytest.mark.parametrize("rows", [3000, pytest.param(100_000, marks=pytest.mark.long)])
def test_close_pairs_are_found_without_comparing_all(rows):
    signatures = np.random.default_rng(0).standard_normal((rows, 1024), np.float32)
    signatures[-50:] = signatures[:50] + 0.33 * signatures[-50:]  # a correlation of 0.95
    planted = [(at, rows - 50 + at) for at in range(50)]
    assert close_pairs(signatures, np.arange(rows), 0.8) == planted


def test_a_class_with_few_subjects(tmp_path, table):
    table.loc[table["subject"] < "s004", "diagnosis"] = "keratosis"
    result = audited(tmp_path, table, overrides={"tasks.diagnosis": {"column": "diagnosis"}})
    assert "'keratosis' has 3" in found(result, "small_class", "message")[0]


def test_the_cohort_table_counts_subjects_and_names_nobody(tmp_path, table):
    table["surgeon"] = np.where(table["subject"] < "s003", "Dr Rare", "team")
    table["name"] = "Person " + table["subject"]
    table["Hospital number"] = table["phone"] = by_subject(table, lambda _, r: r.integers(1e5, 1e6))
    result = audited(tmp_path, table)
    rows = {row[""]: row for row in result.tables["subjects by diagnosis"]}
    assert rows["subjects"] == {"": "subjects", "dysplasia": 40, "carcinoma": 40}
    assert rows["sex: female"]["carcinoma"] == "20 (50%)"
    assert rows["sex: female"]["p value"] == "1.000"
    assert rows["age: median (quartiles)"]["by the test"] == "Mann-Whitney"
    shared = json.dumps([result.findings, result.tables], allow_nan=False)
    assert not any(
        secret in shared for secret in ("Hospital", "phone", "Rare", "s00", ".jpg", "plaque")
    )


def test_the_cohort_tables_tests_are_over_subjects(tmp_path, table):
    table["age"] = by_subject(table, lambda ill, rng: rng.integers(40, 70) + 3 * ill)
    table["site"] = by_subject(table, lambda ill, rng: rng.choice(["north", "south", "west"]))
    people = table.drop_duplicates("subject")
    ages = [own["age"] for _, own in people.groupby("diagnosis")]
    expected = {
        "age: median (quartiles)": stats.mannwhitneyu(*ages, use_continuity=False),
        "site: north": stats.chi2_contingency(pd.crosstab(people["site"], people["diagnosis"])),
    }
    rows = {row[""]: row for row in audited(tmp_path, table).tables["subjects by diagnosis"]}
    for title, test in expected.items():
        assert rows[title]["p value"] == f"{test.pvalue:.3f}"


def test_the_cohort_table_compares_three_classes(tmp_path, table):
    table["age"] = by_subject(table, lambda ill, rng: rng.integers(40, 70) + 3 * ill)
    table.loc[table["subject"] < "s020", "diagnosis"] = "polyp"
    ages = [own["age"] for _, own in table.drop_duplicates("subject").groupby("diagnosis")]
    result = audited(tmp_path, table, overrides={"tasks.diagnosis": {"column": "diagnosis"}})
    rows = {row[""]: row for row in result.tables["subjects by diagnosis"]}
    assert len(ages) == 3
    assert rows["age: median (quartiles)"]["p value"] == f"{stats.kruskal(*ages).pvalue:.3f}"


def test_a_large_cohort_is_not_decoded_again(tmp_path, table, monkeypatch):
    monkeypatch.setenv("PLICA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("plica.data.cache._MOST_SHARDS", 2)  # as if the rows were very many
    with patch("plica.kinds.image.read_image", wraps=read_image) as reading:
        audited(tmp_path, table)
    assert reading.call_count == len(table)


def test_devices_and_mp3(tmp_path, cohorts):
    table = read(cohorts("dysphagia")).drop_duplicates("subject").reset_index(drop=True)
    table["device"] = np.resize(["phone", "tablet", "tinny"], len(table))
    for row in table.index[table["device"] == "tinny"]:
        thin = np.diff(read_audio(table.loc[row, "path"], 16000), n=2)
        (tmp_path / f"{row}.wav").write_bytes(encode_sound(thin[None], 16000, "wav"))
        table.loc[row, "path"] = f"{row}.wav"
    overrides = {"inputs.voice.mp3_kbps": {"choice": [32, 128]}}
    tables = audited(tmp_path, table, "dysphagia", overrides).tables
    alike, *unlike = tables["similarity of the devices that recorded voice"]
    assert (alike["device"], alike["other device"]) == ("phone", "tablet")
    assert alike["cosine similarity"] > 0.9 > max(row["cosine similarity"] for row in unlike)
    coarse, fine = tables["what mp3 does to voice"]
    assert coarse["mean MSE"] > fine["mean MSE"] > 0
    assert 20 < coarse["mean PSNR (dB)"] < fine["mean PSNR (dB)"]
