from functools import cache

import pytest

from making import tiny_bundle
from serving.served import rows


@pytest.fixture(scope="session")
def bundles(cohorts, tmp_path_factory):
    @cache
    def bundle(name, seed=0):
        folder = tmp_path_factory.mktemp(name)
        return tiny_bundle(folder, cohorts(name), name, {"validation.seed": seed})

    return bundle


@pytest.fixture(scope="session")
def pictures(cohorts):
    return [row["path"].read_bytes() for row in rows(cohorts("sulcus"))[::10]]


@pytest.fixture(scope="module", autouse=True)
def bare_machine(tmp_path_factory):
    """No token, no model in the cache, and a scratch folder for deployed copies."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PLICA_TOKEN", raising=False)
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("no-models")))
        patch.setenv("PLICA_STORE", str(tmp_path_factory.mktemp("store")))
        yield
