import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """Reference material that is kept beside the repository, not in it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference material in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PLICA_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["RAY_ADDRESS"] = "local"  # never join a cluster that the user has running


@pytest.fixture(scope="session")
def cohorts(tmp_path_factory):
    """`cohorts(name)` is the manifest of a small generated cohort. Do not change its files."""
    from plica.synthetic import generate

    root = tmp_path_factory.mktemp("cohorts")

    def manifest(name, subjects=40):
        folder = root / f"{name}-{subjects}"
        return (
            folder / "manifest.csv"
            if folder.exists()
            else generate(name, folder, subjects=subjects)
        )

    return manifest


@pytest.fixture(scope="module")
def private_ray():
    """Ray as plica starts it for a user without a cluster."""
    from plica.cluster.connect import connected

    with connected(private=True, cpus=2):
        yield
