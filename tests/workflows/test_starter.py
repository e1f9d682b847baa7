import pandas as pd
import pytest

from plica import InputError
from plica.cli import main
from plica.data.cohort import form_cohort
from plica.data.manifest import read_study_manifest
from plica.media.mp3 import encode_sound
from plica.workflows.starter import Machine, starter_study
from plica.workflows.study import open_study
from recordings import tone

LAPTOP, SERVER = Machine(cores=2, gpus=0), Machine(cores=32, gpus=2)
GENERATED = {
    "sulcus": ({"path": "image"}, "diagnosis"),
    "paralysis": ({"path": "video"}, "presence"),
    "carcinoma": ({"path": "image", "report": "text"}, "diagnosis"),
    "dysphagia": ({"path": "audio"}, "swallow"),
}
REAL = {
    "voiced": ({"path": "audio"}, "pathological", ["sex", "age"]),
    "bagls-video": ({"path": "video"}, "disordered", ["sex", "age_range", "camera"]),
    "ce-nbi-subset": ({"path": "image"}, "malignant", []),
    "cxr-notes": ({"path": "image", "text": "text"}, "covid", ["sex", "age"]),
}


def started(folder, manifest, machine=LAPTOP, **options):
    (folder / "study.yaml").write_text(starter_study(manifest, machine=machine, **options), "utf-8")
    loaded = open_study(folder / "study.yaml")
    form_cohort(read_study_manifest(loaded).without_bad_rows("stop"), loaded)
    return loaded


def inputs(loaded):
    return {source.column: source.kind for source in loaded.sources.values()}


def label(loaded):
    (task,) = loaded.study.tasks.values()
    return task


@pytest.fixture
def table(cohorts):
    manifest = cohorts("carcinoma")
    table = pd.read_csv(manifest, dtype=str)
    return table.assign(path=f"{manifest.parent}/" + table["path"])


def saved(folder, table, **options):
    table.to_csv(folder / "table.csv", index=False, **options)
    return folder / "table.csv"


@pytest.mark.parametrize("machine", [LAPTOP, SERVER])
@pytest.mark.parametrize("name", GENERATED)
def test_generated_cohorts(tmp_path, cohorts, name, machine):
    loaded = started(tmp_path, cohorts(name), machine)
    assert (inputs(loaded), label(loaded).column) == GENERATED[name]
    assert (loaded.study.data.subject, loaded.study.data.subgroups) == ("subject", ["sex", "age"])
    adapts = {spec.adapt for point in loaded.variants for spec in point.settings.inputs.values()}
    assert adapts == ({"frozen", "lora", "full"} if machine.gpus else {"frozen"})
    assert loaded.study.search.trials == (48 if machine.gpus else 24)


@pytest.mark.parametrize("name", REAL)
def test_real_sets(tmp_path, shared, name):
    loaded = started(tmp_path, shared / "data" / name / "manifest.csv")
    assert (inputs(loaded), label(loaded).positive, loaded.study.data.subgroups) == REAL[name]
    assert (label(loaded).column, loaded.study.data.subject) == ("label", "subject")


@pytest.mark.parametrize(
    "name",
    ['a: "b" # c', "x\nsearch: {trials: 1}", "null", "1e3", "诊断", "[a, b]", "a\x85b\U0001f600"],
)
def test_any_name_survives(tmp_path, table, name):
    table = table.replace({"diagnosis": {"carcinoma": f"{name}!"}})
    renamed = table.rename(
        columns={"diagnosis": name, "path": f"{name} file", "sex": f"{name} sex"}
    )
    loaded = started(tmp_path, saved(tmp_path, renamed), label=name)
    assert label(loaded).column == name
    assert f"{name} file" in inputs(loaded)
    assert loaded.study.data.subgroups == [f"{name} sex", "age"]
    assert loaded.study.search.trials == 24


def test_a_hospitals_own_headings(tmp_path, table):
    headings = {"subject": "PatientID", "age": "Patient age", "report": "Befund für Ärzte"}
    table = table.rename(columns=headings).assign(id=range(len(table)), old_name="a.jpg")
    table["Befund für Ärzte"] = table["Befund für Ärzte"].where(
        table["Befund für Ärzte"].str.isascii(), ""
    )
    manifest = saved(tmp_path, table, sep=";", encoding="cp1252")
    loaded = started(tmp_path, manifest, encoding="cp1252")
    assert loaded.study.data.subject == "PatientID"
    assert inputs(loaded) == {"path": "image", "Befund für Ärzte": "text"}
    assert loaded.sources["report"].optional
    assert "inputs" not in loaded.study.model  # a report that may be missing cannot stand alone


def test_an_mp4_without_pictures_is_a_voice(tmp_path, table):
    (tmp_path / "a.mp4").write_bytes(encode_sound(tone()[None], 16000, "mp4", 32))
    manifest = saved(tmp_path, table.assign(path="a.mp4").drop(columns="report"))
    assert inputs(started(tmp_path, manifest)) == {"path": "audio"}


def test_what_cannot_be_guessed_is_asked_for(tmp_path, table):
    manifest = saved(tmp_path, table.rename(columns={"subject": "id"}))
    with pytest.raises(InputError, match="--subject COLUMN"):
        starter_study(manifest)
    assert started(tmp_path, manifest, subject="id").study.data.subject == "id"
    with pytest.raises(InputError, match="--label COLUMN"):
        starter_study(saved(tmp_path, table.drop(columns="diagnosis")))
    with pytest.raises(InputError, match="relative to"):
        starter_study(saved(tmp_path, table.assign(path="gone.jpg")))
    visits = table.assign(patient_study_id=range(len(table)))
    with pytest.raises(InputError, match="subject and patient_study_id divide the rows"):
        starter_study(saved(tmp_path, visits))
    unnamed = table.rename(columns={"diagnosis": "v1"}).assign(v2=table["sex"])
    with pytest.raises(InputError, match="perhaps one of v1, v2"):
        starter_study(saved(tmp_path, unnamed))


@pytest.mark.parametrize("name", ["diagnosis", "cancer", "Malignant?", "class", "class_id"])
def test_the_label_is_not_a_column_that_merely_comes_first(tmp_path, table, name):
    for distractor in ("ASA class", "side", "alcohol"):
        table.insert(0, distractor, table["sex"])
    manifest = saved(tmp_path, table.rename(columns={"diagnosis": name}))
    assert label(started(tmp_path, manifest)).column == name


@pytest.mark.parametrize(
    ("ill", "well"),
    [("pos", "neg"), ("ja", "nein"), ("恶性", "良性"), ("SCC", "non-SCC"), ("nodule", "no nodule")],
)
def test_the_ill_class_is_positive_even_where_it_is_the_commoner(tmp_path, table, ill, well):
    table["diagnosis"] = [well] * 6 + [ill] * (len(table) - 6)
    assert label(started(tmp_path, saved(tmp_path, table))).positive == ill


def test_what_follows_from_the_diagnosis_is_no_input(tmp_path, table):
    later = {"Treatment plan": table["report"], "Path report": table["report"]}
    manifest = saved(tmp_path, table.assign(gt_path=table["path"], **later))
    assert inputs(started(tmp_path, manifest)) == {"path": "image", "report": "text"}


def test_frames_are_the_input_and_not_the_videos_that_they_came_from(tmp_path, table):
    (tmp_path / "a.mp4").touch()
    manifest = saved(tmp_path, table.assign(video="a.mp4").drop(columns="report"))
    assert inputs(started(tmp_path, manifest)) == {"path": "image"}
    assert "# case: video" in starter_study(manifest)


def test_the_command_prints_the_study(cohorts, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["init", str(cohorts("sulcus"))])
    assert (stop.value.code, capsys.readouterr().out) == (0, starter_study(cohorts("sulcus")))
