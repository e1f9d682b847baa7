"""A head without CPUs and two nodes with a declared GPU each. Every fold spans both nodes."""

import json
import os
import signal
import subprocess
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest
import ray
from ray._private.state import actors
from ray.cluster_utils import Cluster

from making import write_study
from plica import ClusterError
from plica.cluster import nodes, tune
from plica.cluster.connect import private_settings
from plica.workflows.sweep import sweep
from processes import BIN, plica, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.ray]
STUDY = {
    "training.lr": {"choice": [1e-3, 3e-3]},
    "training.epochs": 12,
    "validation.folds": 3,
    "search": {"prune": False},
    "resources": {"workers_per_fold": 2, "backend": "gloo"},
}


class Nodes(Cluster):
    def add_worker(self, folder):
        """With a cache folder of its own, as another machine has."""
        with patch.dict(os.environ, PLICA_CACHE=str(folder)):
            return self.add_node(num_cpus=1, num_gpus=1, object_store_memory=10**8)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with private_settings():
        head = {"num_cpus": 0, "include_dashboard": False, "object_store_memory": 10**8}
        cluster = Nodes(initialize_head=True, head_node_args=head, connect=True)
        cluster.caches = [tmp_path_factory.mktemp("node") for _ in range(2)]
        for cache in cluster.caches:
            cluster.add_worker(cache)
        os.environ["RAY_ADDRESS"] = cluster.address
        yield cluster
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(scope="module")
def study(tmp_path_factory, cohorts):
    return write_study(tmp_path_factory.mktemp("study"), cohorts("sulcus", 60), overrides=STUDY)


@pytest.fixture(scope="module")
def undisturbed(cluster, study):
    ran = plica("sweep", study, "--out", study.parent / "run")
    assert ran.returncode == 0, ran.stderr
    assert "2 worker(s) of 1 CPU and 1 GPU" in ran.stderr
    return study.parent / "run"


def workers():
    alive = [actor for actor in actors().values() if actor["State"] == "ALIVE"]
    return [actor for actor in alive if actor["ActorClassName"] == "RayTrainWorker"]


def nothing_is_held():
    groups = {group["state"] for group in ray.util.placement_group_table().values()}
    free = ray.available_resources()
    return groups <= {"REMOVED"} and not workers() and free.get("GPU") == free.get("CPU") == 2


def scores(run):
    table = pd.read_parquet(run / "predictions.parquet").sort_values(["trial", "row"])
    assert not table.duplicated(["trial", "row"]).any()
    return table[["trial", "row", "fold"]].to_numpy().tolist(), np.stack(table["probabilities"])


def test_each_node_has_copied_the_cache_and_the_run_keeps_no_pictures(cluster, undisturbed):
    first, second = ({file.name for file in own.rglob("*.npy")} for own in cluster.caches)
    assert first == second != set()
    assert not [*undisturbed.rglob("*.npy"), *undisturbed.rglob("*.pt")]
    assert [*undisturbed.rglob("weights.*")] == [undisturbed / "winner/weights.safetensors"]
    wait_for(nothing_is_held, 60)


@pytest.mark.parametrize("fault", ["driver killed", "ctrl-c", "worker killed", "node lost"])
def test_a_disturbed_sweep_ends_as_an_undisturbed_one(cluster, study, undisturbed, tmp_path, fault):
    run, folds = tmp_path / "run", tmp_path / "run/folds"
    driver = subprocess.Popen(
        [BIN / "plica", "sweep", study, "--out", run],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: list(folds.glob("*.safetensors")))
        finished = {file: file.stat().st_mtime_ns for file in folds.glob("*.safetensors")}
        assert len({worker["Address"]["NodeID"] for worker in workers()}) == 2
        if fault == "worker killed":
            psutil.Process(workers()[1]["Pid"]).kill()
        elif fault == "node lost":
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            cluster.add_worker(tmp_path / "new-node")
        else:
            driver.send_signal(signal.SIGKILL if fault == "driver killed" else signal.SIGINT)
            assert driver.wait(60) != 0
            wait_for(nothing_is_held, 90)
            assert "1 running" in plica("status", run).stdout
            driver = subprocess.Popen(driver.args)
        assert driver.wait(400) == 0
    finally:
        driver.kill()
    assert all(file.stat().st_mtime_ns == written for file, written in finished.items())
    (rows, probabilities), (expected_rows, expected) = scores(run), scores(undisturbed)
    assert rows == expected_rows
    np.testing.assert_array_equal(probabilities, expected)
    wait_for(nothing_is_held, 60)


def test_with_slots_to_spare_small_models_share_gpus_and_folds_run_side_by_side(
    cluster, study, tmp_path, monkeypatch
):
    started, suggest = [], tune._ScheduleSearcher.suggest

    def spy(self, trial_id):
        config = suggest(self, trial_id)
        started.append(len(self.jobs))
        return config

    monkeypatch.setattr(tune._ScheduleSearcher, "suggest", spy)
    one_trial = {"training.lr": 1e-3, "resources": {"gpus_per_worker": 0.5}, "search.refit": False}
    assert sweep(study, out=tmp_path, overrides=one_trial)["trials"]["completed"] == 1
    assert max(started) == 3
    assert pd.read_parquet(tmp_path / "predictions.parquet")["fold"].nunique() == 3


def test_a_sweep_ends_when_fewer_groups_fit_than_were_planned(
    cluster, study, tmp_path, monkeypatch
):
    allocate = nodes.allocate_on_cluster
    monkeypatch.setattr(nodes, "allocate_on_cluster", lambda r: replace(allocate(r), slots=2))
    summary = sweep(study, out=tmp_path, overrides={"training.lr": 1e-3, "search.refit": False})
    assert summary["trials"]["completed"] == 1
    wait_for(nothing_is_held, 60)


def test_a_folder_that_a_node_cannot_see_is_named(cluster, tmp_path):
    (tmp_path / "mine").write_text("")
    with open(tmp_path / "mine") as file:  # noqa: PTH123
        only_here = f"/proc/self/fd/{os.dup2(file.fileno(), 987)}"
    with pytest.raises(ClusterError, match=r"cannot see /proc/self/fd\. Use a folder that every"):
        nodes.check_visible([str(tmp_path / "mine"), only_here])
    os.close(987)


def test_batch_prediction_matches_plica_predict(cluster, undisturbed, cohorts, tmp_path):
    table = pd.read_csv(cohorts("sulcus", 60))
    table["path"] = [str(cohorts("sulcus", 60).parent / path) for path in table["path"]]
    table.loc[3, "path"] = "gone.png"
    table.to_csv(tmp_path / "cases.csv")
    given = [undisturbed / "winner", "--data", tmp_path / "cases.csv"]
    ran = plica("batch", *given, "--out", tmp_path / "answers.jsonl")
    assert ran.returncode == 2 and f"{len(table)} cases, of which 1 failed" in ran.stdout, (
        ran.stderr
    )
    spread = pd.json_normalize([*map(json.loads, (tmp_path / "answers.jsonl").open())])
    here = pd.json_normalize([*map(json.loads, plica("predict", *given).stdout.splitlines())])
    pd.testing.assert_frame_equal(spread, here, atol=1e-5)


def test_a_cluster_that_stays_too_small_ends_the_sweep(cluster, study, tmp_path, monkeypatch):
    run_on_tune = tune.run_on_tune

    def lose_a_node_first(*arguments, **options):
        cluster.remove_node(next(iter(cluster.worker_nodes)))
        run_on_tune(*arguments, **options)

    monkeypatch.setattr(tune, "run_on_tune", lose_a_node_first)
    monkeypatch.setattr(tune, "_PATIENCE_SECONDS", 1)
    with pytest.raises(ClusterError, match=r"have room for 1.*again to resume"):
        sweep(study, out=tmp_path)
    cluster.add_worker(tmp_path / ".node")
