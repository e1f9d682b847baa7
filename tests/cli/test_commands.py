import json
import shutil

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tensorboardX.proto.event_pb2 import Event

from making import tiny_bundle, write_study
from plica.cli import main
from plica.synthetic import generate

pytestmark = pytest.mark.slow


@pytest.fixture
def plica(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def run(tmp_path_factory, cohorts):
    """A finished sweep whose case is an examination."""
    folder = tmp_path_factory.mktemp("sweep")
    overrides = {"data.case": "exam", "data.subgroups": ["sex"], "training.epochs": 6}
    study = write_study(folder, cohorts("sulcus", 60), overrides=overrides)
    with pytest.raises(SystemExit, match="0"):
        main(["sweep", str(study), "--out", str(folder / "run"), "--no-ray"])
    return folder / "run"


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Another hospital's table, with the model's two classes."""
    manifest = generate("sulcus", tmp_path_factory.mktemp("elsewhere"), subjects=30, seed=1)
    table = pd.read_csv(manifest)
    table[table["diagnosis"].isin(["healthy", "sulcus"])].to_csv(manifest.with_name("two.csv"))
    return manifest.with_name("two.csv")


def test_a_mistake_exits_2_with_a_message_and_no_traceback(plica, run, tmp_path):
    study = run.parent / "study.yaml"
    job = tmp_path / "runtime_resources/working_dir_files/x/run"
    for arguments, message in [
        (["check", tmp_path / "none.yaml"], "cannot read"),
        (["check", study, "--set", "training.epoch=1"], "Did you mean 'epochs'"),
        (["check", study, "--data", tmp_path / "none.csv"], "none.csv"),
        (["sweep", study, "--out", job], "would be lost. Give an absolute path"),
        (["sweep", study, "--out", tmp_path / "run", "--final"], "add validation.test"),
        (["sweep", study, "--out", tmp_path / "run", "--deploy"], "no Ray cluster is running"),
        (["report", tmp_path], "is not a run"),
        (["predict", run, "x.png"], f"Did you mean {run / 'winner'}"),
        (["predict", run / "winner"], "give files"),
        (["check", study, "--data", "nowhere://clinic/manifest.csv"], "cannot open nowhere://"),
        (["demo", "sulcis"], "Did you mean 'sulcus'"),
    ]:
        code, out, err = plica(*arguments)
        assert (code, out) == (2, "") and message in err, arguments
    assert not (tmp_path / "run").exists()


def test_check_prints_the_plan_and_the_findings(plica, run):
    code, out, _ = plica(
        "check", run.parent / "study.yaml", "--json", "--set", "validation.folds=3"
    )
    checked, cohort = json.loads(out), pd.read_parquet(run / "cohort.parquet")
    assert code == 0
    assert checked["findings"] == json.loads((run / "summary.json").read_text())["findings"]
    assert checked["tasks"]["diagnosis"] == dict(
        cohort.groupby("label/diagnosis").subject.nunique()
    )
    assert (checked["plan"]["trials"], checked["plan"]["most_fits"]) == (1, 3)
    assert checked["plan"]["cache_bytes"] == len(cohort) * 32 * 32 * 3
    assert "1 trials (grid) x 2 folds" in plica("check", run.parent / "study.yaml")[1]


def test_report_writes_the_same_summary_again_and_status_reads_the_run(plica, run):
    before = (run / "summary.json").read_text()
    (run / "report.html").unlink()
    code, out, _ = plica("report", run)
    assert (code, (run / "summary.json").read_text()) == (0, before)
    assert f"{json.loads(before)['tasks']['diagnosis']['auroc']['estimate']:.3f}" in out
    assert str(run / "report.html") in out and "generated" in out
    assert "1 completed, 0 pruned, 0 failed, 0 running" in plica("status", run)[1]


def test_predict_answers_in_order_and_goes_on_after_a_bad_case(plica, run, elsewhere):
    first, *_, last = [elsewhere.parent / path for path in pd.read_csv(elsewhere)["path"]]
    code, out, _ = plica("predict", run / "winner", first, "gone.png", last)
    answers = [json.loads(line) for line in out.splitlines()]
    assert code == 2 and "gone.png" in answers[1]["error"]
    alone = json.loads(plica("predict", run / "winner", "--input", f"frame={last}")[1])
    risks = [answer["tasks"]["diagnosis"]["probabilities"] for answer in (*answers[::2], alone)]
    assert risks[0] != risks[1] == pytest.approx(risks[2], abs=1e-5)


def test_evaluate_scores_what_predict_answers(plica, run, elsewhere):
    lines = plica("predict", run / "winner", "--data", elsewhere)[1].splitlines()
    risks = [json.loads(line)["tasks"]["diagnosis"]["probabilities"]["sulcus"] for line in lines]
    cases = pd.read_csv(elsewhere).drop_duplicates(["subject", "exam"])
    weights = 1 / cases.groupby("subject")["exam"].transform("size")
    scores = json.loads(plica("evaluate", run / "winner", "--data", elsewhere)[1])
    expected = roc_auc_score(cases["diagnosis"] == "sulcus", risks, sample_weight=weights)
    assert scores["tasks"]["diagnosis"]["auroc"]["estimate"] == pytest.approx(expected)
    assert (scores["unit"], scores["subjects"]) == ("case", cases["subject"].nunique())


def test_evaluate_refuses_a_label_that_the_model_lacks_unless_it_is_filtered(plica, run, elsewhere):
    everyone = ["evaluate", run / "winner", "--data", elsewhere.with_name("manifest.csv")]
    code, _, err = plica(*everyone)
    assert code == 2 and "not one of healthy, sulcus" in err
    filtered = plica(*everyone, "--set", "data.where.diagnosis=[healthy, sulcus]")
    assert filtered[1] == plica("evaluate", run / "winner", "--data", elsewhere)[1]


def test_evaluate_names_a_damaged_files_line_or_drops_it(plica, run, elsewhere):
    table = pd.read_csv(elsewhere)
    elsewhere.with_name("damaged.png").write_bytes(b"no picture")
    table.loc[len(table) - 1, "path"] = "damaged.png"
    table.to_csv(elsewhere.with_name("damaged.csv"), index=False)
    command = ["evaluate", run / "winner", "--data", elsewhere.with_name("damaged.csv")]
    code, _, err = plica(*command)
    assert code == 2 and f"line {len(table) + 1}: " in err
    assert json.loads(plica(*command, "--set", "data.bad_rows=drop")[1])["dropped_rows"] == 1


def test_cases_are_not_averaged_without_knowing_whose_they_are(plica, run, elsewhere):
    pd.read_csv(elsewhere).drop(columns="subject").to_csv(elsewhere.with_name("anyone.csv"))
    code, out, err = plica("predict", run / "winner", "--data", elsewhere.with_name("anyone.csv"))
    assert (code, out) == (2, "") and "no column 'subject'" in err


def test_a_model_of_reports_does_not_read_a_files_name(plica, cohorts, tmp_path):
    bundle = tiny_bundle(tmp_path, cohorts("carcinoma"), "carcinoma", {"model.inputs": ["report"]})
    code, out, err = plica("predict", bundle, "frame.jpg")
    assert (code, out) == (2, "") and "--input 'report=TEXT'" in err


def test_readers_may_name_a_case_as_the_manifest_does(plica, run, cohorts, tmp_path):
    manifest = pd.read_csv(cohorts("sulcus", 60)).loc[pd.read_parquet(run / "cohort.parquet").index]
    cases = manifest[["subject", "exam", "diagnosis"]].drop_duplicates()
    cases.assign(reader="A").to_csv(tmp_path / "readers.csv", index=False)
    copy = shutil.copytree(run, tmp_path / "run")
    assert plica("report", copy, "--readers", tmp_path / "readers.csv")[0] == 0
    readers = json.loads((copy / "summary.json").read_text())["tasks"]["diagnosis"]["readers"]
    assert readers["each"]["A"]["cases"] == len(cases)


def test_the_card_says_that_rows_were_filtered(run):
    cautions = json.loads((run / "winner/card.json").read_text())["cautions"]
    assert "chosen by diagnosis" in {c["kind"]: c["message"] for c in cautions}["filtered"]


def test_curves_reach_tensorboard(run):
    content, events = next(run.glob("tensorboard/t00/*")).read_bytes(), []
    while content:  # a length and its checksum, then the event and its checksum
        end = 12 + int.from_bytes(content[:8], "little")
        events.append(Event.FromString(content[12:end]))
        content = content[end + 4 :]
    losses = [e for e in events if e.summary.value[0].tag == "loss/fold1"]
    assert [event.step for event in losses] == [1, 2, 3, 4, 5, 6]
    assert losses[-1].summary.value[0].simple_value < losses[0].summary.value[0].simple_value


def test_curves_reach_mlflow_once(plica, run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    again = ["sweep", run.parent / "study.yaml", "--out", tmp_path / "run", "--no-ray"]
    for _ in range(2):
        assert plica(*again, "--set", f"tracking.mlflow={tmp_path.as_uri()}/mlruns")[0] == 0
    client = mlflow.MlflowClient(f"{tmp_path.as_uri()}/mlruns")
    (trial,) = client.search_runs([client.get_experiment_by_name("sulcus").experiment_id])
    assert len(client.get_metric_history(trial.info.run_id, "loss/fold0")) == 6


def test_frames_writes_a_manifest(plica, cohorts, tmp_path):
    code, out, _ = plica("frames", cohorts("paralysis", 8), "--out", tmp_path / "frames")
    frames = pd.read_csv(out.strip())
    assert code == 0 and frames["subject"].nunique() == 8
    assert all((tmp_path / "frames" / path).exists() for path in frames["path"])
