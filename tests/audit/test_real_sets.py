"""Public sets, with no hint in the study."""

import pytest

from making import STILL, prepared_study
from plica.audit import audit
from plica.data.cache import Cache

pytestmark = pytest.mark.slow
REPORT = {"kind": "text", "column": "text", "backbone": "bert_tiny"}


def findings(folder, data, **inputs):
    overrides = {"inputs": inputs, "tasks": {"label": {"column": "label"}}}
    prepared, _ = prepared_study(folder, data / "manifest.csv", "dysphagia", overrides)
    by_kind = {}
    for finding in audit(prepared, Cache()).findings:
        by_kind.setdefault(finding["kind"], []).append(finding)
    return by_kind


def columns(found):
    return {finding.get("column") for finding in found["shortcut"]}


def test_age_on_voiced(tmp_path, shared):
    found = findings(tmp_path, shared / "data/voiced", voice={"kind": "audio", "column": "path"})
    assert found.keys() == {"shortcut"}
    assert "age" in columns(found)
    assert not columns(found) & {"diagnosis", "diagnosis_group", "sex"}


def test_the_age_band_on_bagls(tmp_path, shared):
    clip = STILL | {"kind": "video", "frames": 2, "jitter": False}
    found = findings(tmp_path, shared / "data/bagls-video", clip=clip)
    assert found.keys() == {"shortcut"}
    assert {"age_range", "resolution"} <= columns(found)
    assert "diagnosis" not in columns(found)


def test_histopathology_is_no_shortcut(tmp_path, shared):
    assert findings(tmp_path, shared / "data/ce-nbi-subset", frame=STILL) == {}


def test_the_diagnosis_in_chest_notes(tmp_path, shared):
    data = shared / "data/cxr-notes"
    words = findings(tmp_path, data, report=REPORT)["label_in_text"][0]["words"]
    assert words[0] == "covid"
    assert findings(tmp_path, data, report=REPORT | {"mask": words}) == {}
