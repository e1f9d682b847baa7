"""Apps on one real Ray Serve, shared by all of these tests."""

import json
import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import httpx
import numpy as np
import pytest
import ray
from fastapi.openapi.models import OpenAPI
from playwright.sync_api import expect, sync_playwright
from ray import serve
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema

import plica
from plica.cli import main
from plica.media import read_image
from plica.runs.bundle import Bundle
from plica.serving.deploy import deploy, rollback, take_down
from plica.serving.options import Options
from processes import free_port, wait_for
from recordings import video_bytes
from serving.served import (
    HTTP,
    PLICA,
    TOKEN,
    all_running,
    broken_copy,
    numbers,
    post,
    replicas,
    rows,
    serve_file,
    traffic,
)

pytestmark = [pytest.mark.ray, pytest.mark.slow]

FIELDS = {"paralysis": "clip", "sulcus": "frame", "carcinoma": "frame", "dysphagia": "voice"}
BEARER = {"Authorization": f"Bearer {TOKEN}"}
REPORT = "<img src=x onerror=alert(1)> Zyxwv has a white plaque 声带"
CHROMIUM = shutil.which("chromium")


@pytest.fixture(scope="module")
def server(private_ray, bundles, tmp_path_factory):
    """The four apps of serve_apps/all.yaml."""
    token_file, port = tmp_path_factory.mktemp("secret") / "token", free_port()
    token_file.write_text(f"{TOKEN}\n")
    config = serve_file("all", bundles, port, token_file=str(token_file))
    serve.start(http_options=config["http_options"])
    _get_global_client().deploy_apps(ServeDeploySchema(**config))
    wait_for(lambda: all_running(FIELDS), 400)
    yield f"http://127.0.0.1:{port}"
    serve.shutdown()


@pytest.fixture(scope="module")
def small(server, bundles, tmp_path_factory):
    """An app with tight limits, from a `plica deploy` that has ended, of a bundle that is gone."""
    bundle = Bundle(bundles("sulcus")).copy_to(tmp_path_factory.mktemp("run") / "winner")
    limits = ["max_batch=4", "max_queue=4", "max_upload_mb=1", "timeout_s=4", "max_replicas=1"]
    printed = subprocess.check_output(
        [*PLICA, "deploy", str(bundle.path), "--name=small", *(f"--set={x}" for x in limits)],
        env=os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address},
        text=True,
    )
    bundle.remove()
    assert printed == f"{server}/small\n"
    return printed.strip()


@pytest.mark.parametrize("name", FIELDS)
def test_http_the_command_and_python_agree(server, bundles, cohorts, name, capsys):
    path, text = rows(cohorts(name))[0]["path"], {"report": REPORT} if name == "carcinoma" else {}
    inputs = {FIELDS[name]: path, **text}
    expected = plica.load(bundles(name)).predict(**inputs)
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(bundles(name)), *(f"--input={k}={v}" for k, v in inputs.items())])
    printed = json.loads(capsys.readouterr().out)
    files = {FIELDS[name]: path.read_bytes()}
    served = HTTP.post(f"{server}/{name}/predict", files=files, data=text, headers=BEARER).json()

    for answer in (printed, served):
        assert numbers(answer) == pytest.approx(numbers(expected), abs=1e-5)
        assert answer["model"] == expected["model"]
    card = HTTP.get(f"{server}/{name}/card", headers=BEARER).json()
    assert card["backend"] == "onnxruntime"
    assert card["tasks"] == Bundle(bundles(name)).read_card()["tasks"]


def test_repeated_fields_are_one_case(small, bundles, pictures):
    served = HTTP.post(f"{small}/predict", files=[("frame", p) for p in pictures[:3]]).json()
    expected = plica.load(bundles("sulcus")).predict(pictures[:3])
    assert numbers(served) == pytest.approx(numbers(expected), abs=1e-5)


def test_a_video_gets_a_timeline(small, bundles, pictures):
    video = video_bytes([read_image(picture) for picture in pictures[:10]])
    served, expected = post(small, video).json(), plica.load(bundles("sulcus")).predict(video)
    assert len(served["timeline"]) == 10
    assert numbers(served) == pytest.approx(numbers(expected), abs=1e-5)


def test_corrupt_uploads_fail_alone(server, bundles, pictures):
    predictor = plica.load(bundles("sulcus"))
    bad = {b"not a picture": "not a still picture", pictures[0][:900]: "damaged", b"": "empty"}
    uploads = [upload for at in range(0, 18, 3) for upload in (*pictures[at : at + 3], *bad)]
    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(lambda u: post(f"{server}/sulcus", u, headers=BEARER), uploads))

    expected = {u: numbers(predictor.predict(u)) for u in uploads if u not in bad}
    assert np.diff(sorted(p[0] for p in expected.values())).min() > 2e-6  # a mix-up would show
    for upload, response in zip(uploads, responses, strict=True):
        if upload in bad:
            assert response.status_code == 422
            assert bad[upload] in response.json()["error"]
        else:
            assert numbers(response.json()) == pytest.approx(expected[upload], abs=1e-6)


def test_a_path_is_not_read(small, cohorts):
    path = str(rows(cohorts("sulcus"))[0]["path"])
    for form in ({"data": {"frame": path}}, {"files": {"frame": (None, path)}}):
        response = HTTP.post(f"{small}/predict", **form)
        assert response.status_code == 422
        assert "takes an uploaded file" in response.json()["error"]


def test_a_large_body_is_refused(small):
    assert post(small, bytes(2**21)).status_code == 413
    unannounced = (bytes(2**19) for _ in range(4))
    assert HTTP.post(f"{small}/predict", content=unannounced).status_code == 413


def test_overload_is_shed_and_stalled_requests_time_out(small, pictures):
    def stall(_):
        with socket.create_connection(("127.0.0.1", httpx.URL(small).port), 120) as line:
            line.sendall(
                b"POST /small/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
            )
            return int(line.recv(1024).split()[1])

    with ThreadPoolExecutor(32) as pool:
        statuses = list(pool.map(stall, range(32)))
    assert set(statuses) == {429, 503}
    # 4 are held and 4 wait, but Serve keeps to the second limit only roughly.
    assert statuses.count(503) <= 12
    assert post(small, pictures[0]).status_code == 200


def test_the_token_guards_the_model_and_its_card(server, pictures):
    url = f"{server}/sulcus"
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
        assert post(url, pictures[0], headers=headers).status_code == 401
        assert HTTP.post(f"{url}/explain", headers=headers).status_code == 401
        assert HTTP.get(f"{url}/card", headers=headers).status_code == 401
    assert HTTP.get(f"{url}/health").status_code == 200


def test_a_deployment_cannot_drop_the_token(server, bundles):
    with pytest.raises(plica.ClusterError, match="sulcus needs a token"):
        deploy([bundles("sulcus")])


def test_a_web_page_cannot_use_an_app_without_a_token(small, server, pictures):
    for headers in ({"Host": "page.example"}, {"Origin": "http://page.example"}):
        assert post(small, pictures[0], headers=headers).status_code == 403
    assert post(small, pictures[0], headers={"Origin": server}).status_code == 200


def test_no_log_holds_a_request_or_the_token(server, pictures):
    for picture in (pictures[0], b"Zyxwv's notes"):
        files = {"frame": ("Zyxwv.jpg", picture)}
        url = f"{server}/carcinoma/predict"
        HTTP.post(url, files=files, data={"report": REPORT}, headers=BEARER)
    logs = Path(ray._private.worker.global_worker.node.get_logs_dir_path())
    written = b"".join(path.read_bytes() for path in logs.rglob("*") if path.is_file())
    written += str(_get_global_client().get_serve_details()).encode()
    assert b"carcinoma" in written
    assert b"Zyxwv" not in written
    assert TOKEN.encode() not in written


def test_openapi_names_the_inputs(server):
    document = HTTP.get(f"{server}/carcinoma/openapi.json").json()
    OpenAPI.model_validate(document)
    body = document["paths"]["/predict"]["post"]["requestBody"]["content"]["multipart/form-data"]
    assert body["schema"]["required"] == ["frame", "report"]
    assert "POST /carcinoma/predict" in HTTP.get(f"{server}/carcinoma/docs").text


def test_prometheus_counts_answers(small, pictures):
    label = post(small, pictures[0]).json()["tasks"]["diagnosis"]["label"]
    address = f"http://127.0.0.1:{ray.nodes()[0]['MetricsExportPort']}/metrics"
    rays_token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}

    def counted():
        lines = HTTP.get(address, headers=rays_token).text.splitlines()
        wanted = ("ray_plica_answers_total{", 'application="small"', f'label="{label}"')
        return [line for line in lines if all(part in line for part in wanted)]

    assert float(wait_for(counted, 60)[0].split()[-1]) >= 1


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_each_page_answers_an_upload(server, bundles, cohorts, pictures, tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda note: note.type == "verbose" or complaints.append(note.text))
        page.on("pageerror", complaints.append)
        for name, field in FIELDS.items():
            inputs = {field: rows(cohorts(name))[0]["path"]}
            page.goto(f"{server}/{name}")
            page.fill("#token", TOKEN)
            page.set_input_files("[type=file]", inputs[field])
            if name == "carcinoma":
                page.fill("textarea", inputs.setdefault("report", REPORT))
            page.click("button")
            expect(page.locator("#card")).to_contain_text("AUROC", timeout=120_000)
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

            shown = [float(text[:-1]) / 100 for text in page.locator("output").all_inner_texts()]
            expected = numbers(plica.load(bundles(name)).predict(**inputs))
            assert shown == pytest.approx(expected, abs=6e-4)
            assert page.locator("#result img").first.evaluate("image => image.naturalWidth") > 0
            assert name != "carcinoma" or REPORT in page.inner_text("#result")
            notices = " ".join(page.locator(".notice").all_inner_texts())
            assert "not a medical device" in notices
            assert "generated data" in notices

        (tmp_path / "video").write_bytes(video_bytes([read_image(p) for p in pictures[:10]]))
        page.goto(f"{server}/sulcus")
        page.fill("#token", TOKEN)
        page.set_input_files("[type=file]", tmp_path / "video")
        page.click("button")
        expect(page.locator("#result")).to_contain_text("of 10 frames", timeout=120_000)
        page.screenshot(path=tmp_path / "timeline.png")
    assert complaints == []
    assert all(url.startswith((server, "data:")) for url in requests)


def test_replicas_leave_the_cpus_to_a_sweep(small):
    wait_for(lambda: ray.available_resources().get("CPU") == 2, 10)


@pytest.mark.parametrize("need", [{"cpus": 3}, {"gpus": 0.25}, {"cpus": 1, "min_replicas": 3}])
def test_an_app_that_cannot_be_placed_is_refused(server, bundles, need):
    with pytest.raises(plica.ClusterError, match="cannot fit on machines with 2 CPUs"):
        deploy([bundles("sulcus")], name="large", options=Options(**need))
    assert "large" not in serve.status().applications


def test_no_request_fails_through_updates_and_a_rollback(small, bundles, pictures, tmp_path):
    first, second = (Bundle(bundles("sulcus", seed)).read().version for seed in (0, 1))
    others = {name: replicas(name) for name in FIELDS}
    with traffic(small, pictures[0]) as seen:
        wait_for(lambda: seen)
        deploy([bundles("sulcus", 1)], name="small")
        assert post(small, pictures[0]).json()["model"]["version"] == second
        with pytest.raises(plica.ClusterError, match=f"(?s)header.*{second} is still being served"):
            deploy([broken_copy(bundles("sulcus"), tmp_path / "broken")], name="small")
        assert post(small, pictures[0]).json()["model"]["version"] == second
        assert rollback("small") == first
        wait_for(lambda: seen[-1] == first)
    assert [version for version, _ in groupby(seen)] == [first, second, first]
    assert {name: replicas(name) for name in FIELDS} == others


def test_a_killed_replica_is_replaced(small, pictures):
    [victim] = replicas("small")
    os.kill(victim["pid"], signal.SIGKILL)
    wait_for(lambda: post(small, pictures[0]).status_code == 200)
    assert [replica["pid"] for replica in replicas("small")] != [victim["pid"]]


def test_taking_an_app_down_deletes_its_copies(small, server):
    take_down([small])
    wait_for(lambda: HTTP.get(f"{small}/health").status_code == 404)
    assert len(list(Path(os.environ["PLICA_STORE"]).glob("*/*"))) == len(FIELDS)
    assert HTTP.get(f"{server}/sulcus/health").status_code == 200
