"""`ray start`, then `ray job submit`, as the README has them."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from making import write_example_backbone, write_study
from processes import BIN, ROOT, free_port, plica, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.ray]


@pytest.fixture(scope="module")
def head():
    """The environment of a user whose cluster is running, and makes no outside calls."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short: it holds Unix sockets
        # Ray asks cloud metadata addresses where it is, unless this file says.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env = {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{(dashboard := free_port())}",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        ports = [f"--port={free_port()}", f"--dashboard-port={dashboard}"]
        command = [BIN / "ray", "start", "--head", "--num-cpus=4", "--block", *ports]
        ray = subprocess.Popen(command, env=env)
        try:
            wait_for(lambda: ray.poll() or Path(home, "ray/ray_current_cluster").exists())
            assert ray.poll() is None
            yield env
        finally:
            ray.terminate()
            ray.wait(60)


@pytest.fixture
def submit(head, tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ("jobs", "platform"):
        shutil.copytree(ROOT / folder, checkout / folder)

    def run(*arguments, **runtime_env):
        options = ["--working-dir", ".", "--runtime-env-json", json.dumps(runtime_env)]
        command = [BIN / "ray", "job", "submit", *options, "--", "python", *arguments]
        return subprocess.run(command, env=head, cwd=checkout, capture_output=True, text=True)

    return run


def test_results_that_would_be_lost_are_refused(submit, tmp_path, cohorts):
    ran = submit("jobs/sweep.py", write_study(tmp_path, cohorts("sulcus")), "--out", "run")
    assert ran.returncode != 0
    assert "results would be lost" in ran.stdout and "Traceback" not in ran.stdout


def test_a_job_trains_with_ddp_and_its_endpoint_outlives_it(submit, tmp_path, cohorts, monkeypatch):
    manifest, run = cohorts("sulcus"), tmp_path / "run"
    own = {"inputs": write_example_backbone(tmp_path / "checkout"), "inputs.frame.size": 32}
    write_study(tmp_path / "checkout", manifest, overrides=own | {"resources.workers_per_fold": 2})
    ran = submit("jobs/sweep.py", "study.yaml", "--out", run, "--deploy")
    assert ran.returncode == 0, ran.stdout
    assert "each on 2 worker(s)" in ran.stdout and "http://127.0.0.1:8000/sulcus" in ran.stdout

    picture = next(manifest.parent.rglob("*.jpg"))
    served = httpx.post(
        "http://127.0.0.1:8000/sulcus/predict", files={"frame": picture.read_bytes()}, timeout=60
    ).json()
    monkeypatch.setenv("PLICA_TRUST_CODE", "1")
    local = json.loads(plica("predict", run / "winner", picture).stdout)
    assert served["model"] == local["model"]
    risks = [answer["tasks"]["diagnosis"]["probabilities"] for answer in (served, local)]
    assert risks[0] == pytest.approx(risks[1], abs=1e-4)

    out = tmp_path / "answers.jsonl"
    given = [run / "winner", "--data", manifest, "--out", out]
    ran = submit("jobs/predict.py", *given, env_vars={"PLICA_TRUST_CODE": "1"}, py_modules=["jobs"])
    assert ran.returncode == 0, ran.stdout
    assert len(out.read_text().splitlines()) == len(manifest.read_text().splitlines()) - 1
