"""The parts of an app that need no Ray."""

import tempfile
from contextlib import nullcontext
from dataclasses import replace

import httpx
import pytest
import torch
import yaml
from ray.serve.schema import ServeDeploySchema
from starlette.exceptions import HTTPException
from starlette.requests import Request

import plica
from plica.serving.access import require_local, token_digest
from plica.serving.app import build
from plica.serving.engine import Engine
from plica.serving.options import AppArgs, Options
from plica.serving.pages import page
from plica.serving.uploads import read_form
from serving.served import SERVE_APPS


@pytest.fixture(scope="module")
def kinds(bundles):
    return plica.load(bundles("carcinoma")).reader.kinds


def form(**fields):
    request = httpx.Request("POST", "http://localhost", **fields)
    return request.headers["content-type"], request.read()


def test_a_large_upload_stays_in_memory(kinds, monkeypatch):
    for spool in ("NamedTemporaryFile", "TemporaryFile", "mkstemp"):
        monkeypatch.delattr(tempfile, spool)
    content = bytes(range(256)) * 2**15
    values = read_form(*form(files={"frame": ("a.png", content)}, data={"report": "声带"}), kinds)
    assert values["frame"][0].read() == content
    assert values["report"] == ["声带"]


def test_a_report_may_be_a_file_or_a_plain_form(kinds):
    assert read_form(*form(files={"report": "声带".encode("utf-8-sig")}), kinds)["report"] == [
        "声带"
    ]
    assert read_form(*form(data={"report": "声带 & x"}), kinds)["report"] == ["声带 & x"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"report": "声带".encode("gbk")}, "UTF-8"), ({"frames": b"x"}, "Did you mean 'frame'")],
)
def test_a_wrong_field_is_named(kinds, fields, message):
    with pytest.raises(plica.InputError, match=message):
        read_form(*form(files=fields), kinds)


def test_a_form_that_is_not_whole_is_refused(kinds):
    content_type, body = form(files=[("frame", b"first"), ("frame", b"second")])
    for given, status in [
        ((content_type, body[:-45]), 400),
        ((content_type, b"nonsense"), 400),
        (("multipart/form-data", body), 400),
        (form(files=[("frame", b"x")] * 2001), 400),
        (form(json={"frame": "x"}), 415),
    ]:
        with pytest.raises(HTTPException) as refusal:
            read_form(*given, kinds)
        assert refusal.value.status_code == status


@pytest.mark.parametrize(
    ("host", "origin", "client", "allowed"),
    [
        ("localhost:8000", None, "127.0.0.1", True),
        ("[::1]:8000", "http://[::1]:8000", "::1", True),
        ("[::1]", None, "::1", True),
        ("localhost.page.example:8000", None, "127.0.0.1", False),
        ("127.0.0.1:8000", "http://127.0.0.1:3000", "127.0.0.1", False),
        ("127.0.0.1:8000", "null", "127.0.0.1", False),
        ("127.0.0.1:8000", None, "192.0.2.1", False),
    ],
)
def test_without_a_token_only_this_machine_is_served(host, origin, client, allowed):
    headers = [(k, v.encode()) for k, v in ((b"host", host), (b"origin", origin)) if v]
    request = Request({"type": "http", "headers": headers, "client": (client, 1)})
    with nullcontext() if allowed else pytest.raises(HTTPException, match="403"):
        require_local(request)


def test_a_short_token_is_refused(monkeypatch):
    monkeypatch.setenv("PLICA_TOKEN", "secret")
    with pytest.raises(plica.InputError, match="under 16 characters"):
        token_digest(None)


@pytest.mark.parametrize("name", ["paralysis", "sulcus", "carcinoma", "dysphagia"])
def test_a_serve_file_is_valid_and_needs_a_token(name):
    own, together = (
        ServeDeploySchema(**yaml.safe_load((SERVE_APPS / f"{file}.yaml").read_text())).applications
        for file in (name, "all")
    )
    assert own == [app for app in together if app.route_prefix == f"/{name}"]
    with pytest.raises(plica.ClusterError, match="needs a token"):
        build(AppArgs(**own[0].args))


def test_a_case_that_breaks_the_model_fails_alone(bundles, pictures):
    engine = Engine(
        str(bundles("sulcus")), Options(backend="torch", threads=torch.get_num_threads())
    )
    good = engine.predictor.read({"frame": pictures[0]})
    broken = replace(good, pieces={"frame": good.pieces["frame"][..., :2]})
    first, failure, last = engine._answers([good, broken, good])
    assert first == last == engine.predictor.predict(pictures[0])
    assert isinstance(failure, Exception)


def test_a_page_keeps_names_as_text():
    inputs = {"<b>": {"kind": "text", "required": True}}
    card = {"model": {"name": "<b>", "version": "1"}, "notices": [], "inputs": inputs}
    assert b"<b>" not in page("try.html", card=card, root='"><b>', needs_token=False).body
