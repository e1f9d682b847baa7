import json

import pytest

from processes import plica

pytestmark = [pytest.mark.ray, pytest.mark.slow]
OTHERS = ["paralysis", "carcinoma", "dysphagia"]


@pytest.mark.parametrize(
    "name", ["sulcus", *(pytest.param(name, marks=pytest.mark.long) for name in OTHERS)]
)
def test_a_demo_learns_its_cohort_and_answers_over_http(tmp_path, name):
    ran = plica("demo", name, cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    summary = json.loads((tmp_path / f"runs/demo-{name}/summary.json").read_text())
    assert all(task["auroc"]["low"] > 0.5 for task in summary["tasks"].values())
    assert f"runs/demo-{name}/report.html" in ran.stdout
    answer = json.loads(ran.stdout.splitlines()[-1])
    assert answer["tasks"].keys() == summary["tasks"].keys() and answer["model"]["synthetic"]
