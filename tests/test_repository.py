"""The files that ship beside the package."""

import re
import runpy

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from plica.search.proposals import Proposer
from plica.workflows.study import open_study
from processes import ROOT

STUDIES = [*ROOT.glob("search_spaces/*.yaml"), *ROOT.glob("platform/plica/synthetic/studies/*")]


def test_platform_is_not_a_package():
    """It would shadow the standard library's module, and every Ray job would hang."""
    assert not (ROOT / "platform/__init__.py").exists()


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.name)
def test_every_study_opens_and_proposes_a_trial(path):
    assert Proposer(open_study(path).study).propose().settings.weights


def test_ray_accepts_the_cluster_file(monkeypatch):
    monkeypatch.chdir(ROOT)
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    validate_config(prepare_config(config))
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_the_reference_is_up_to_date():
    reference = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]
    assert (ROOT / "docs/reference.md").read_text() == reference()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
