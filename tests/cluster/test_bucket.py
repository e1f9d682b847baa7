"""Manifest, media, run and bundle in a real S3 server on loopback."""

import json
import os
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from upath import UPath

from making import write_study
from plica import InputError
from plica.runs.folder import RunFolder
from plica.runs.lock import sole_writer
from plica.runs.records import TrialRecord
from processes import free_port, plica, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.ray]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if shutil.which("weed") is None:
        pytest.skip("needs SeaweedFS: `weed` on the PATH")
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    flags = [f"-{part}.port={port}" for part, port in ports.items()]
    flags += [f"-{part}.port.grpc={free_port()}" for part in ports]
    folder = tmp_path_factory.mktemp("s3")
    with pytest.MonkeyPatch.context() as env:
        env.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3']}")
        env.setenv("AWS_ACCESS_KEY_ID", "test")
        env.setenv("AWS_SECRET_ACCESS_KEY", "test")
        env.setenv("AWS_DEFAULT_REGION", "us-east-1")
        env.setenv("AWS_EC2_METADATA_DISABLED", "true")
        local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        small = ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3.port.iceberg=0"]
        with (folder / "log").open("w") as log:
            command = ["weed", "server", "-s3", f"-dir={folder}", *local, *small, *flags]
            server = subprocess.Popen(command, stderr=log, stdout=log, cwd=folder)
        try:
            wait_for(lambda: server.poll() or listens(ports["s3"]), 90)
            assert server.poll() is None, (folder / "log").read_text()
            UPath("s3://clinic").fs.mkdir("clinic")
            yield UPath("s3://clinic")
        finally:
            server.kill()
            server.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_a_sweep_in_a_bucket_scores_as_on_disk(bucket, cohorts, tmp_path, workers):
    manifest = cohorts("sulcus", 20)
    bucket.fs.put(f"{manifest.parent}/", "clinic/data/", recursive=True)
    study = write_study(tmp_path, manifest, overrides={"model.dropout": 0})
    assert plica("sweep", study, "--out", tmp_path / "run", "--no-ray").returncode == 0
    run, elsewhere = bucket / f"run{workers}", os.environ | {"PLICA_CACHE": str(tmp_path / "cache")}
    remote = ["--data", bucket / "data/manifest.csv"]
    ddp = ["--set", f"resources.workers_per_fold={workers}"]
    for _ in ("first", "resumed"):
        ran = plica("sweep", study, *remote, "--out", run, *ddp, env=elsewhere)
        assert ran.returncode == 0, ran.stderr
    assert "t00" not in ran.stderr

    def auroc(folder):
        return json.loads((folder / "summary.json").read_text())["tasks"]["diagnosis"]["auroc"]

    bucket.fs.invalidate_cache()
    assert auroc(run)["uncorrected"] == pytest.approx(
        auroc(tmp_path / "run")["uncorrected"], abs=0.01
    )
    ran = plica("predict", run / "winner", *remote, env=elsewhere)
    assert ran.returncode == 0, ran.stderr
    assert len(ran.stdout.splitlines()) == len(manifest.read_text().splitlines()) - 1
    assert "1 completed" in plica("status", run).stdout


def test_a_run_in_a_bucket_has_one_writer_and_outlives_a_dead_one(bucket):
    run, refused = bucket / "locked", []

    def second():
        try:
            sole_writer(run).__enter__()
        except InputError as error:
            refused.append(str(error))

    (run / ".lock").write_bytes(b"left by a sweep that was killed")
    with sole_writer(run):
        thread = threading.Thread(target=second)
        thread.start()
        thread.join()
    assert "another sweep is writing" in refused[0]


def test_a_run_is_read_while_its_sweep_rewrites_it(bucket):
    run = RunFolder(bucket / "busy")
    trials = [
        TrialRecord(name="t00", parameters={}, settings={}, resolved={}, folds=[], reason="x" * n)
        for n in (1, 100)
    ]

    def rewrite():
        for trial in trials * 50:
            run.write_leaders(None, {"": trial})

    run.write_leaders(None, {"": trials[0]})
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(rewrite)
        while not writing.done():
            assert run.read_leaders(None)[""] in trials
        writing.result()


@pytest.mark.parametrize("url", ["s3://clinic/none.csv", "s3://no-bucket/manifest.csv"])
def test_a_missing_object_is_a_users_mistake(bucket, cohorts, tmp_path, url):
    ran = plica("check", write_study(tmp_path, cohorts("sulcus", 20)), "--data", url)
    assert ran.returncode == 2 and url in ran.stderr and "Traceback" not in ran.stderr
