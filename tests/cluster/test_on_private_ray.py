import dataclasses
import ipaddress
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
import ray
import torch
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

import plica
from making import STILL, prepared_study, write_study
from plica.data.cache import Cache
from plica.training.learner import Learner

pytestmark = [pytest.mark.ray, pytest.mark.slow, pytest.mark.usefixtures("private_ray")]
EXACT = {"model.dropout": 0, "search.prune": False}


def test_it_listens_on_loopback_only_and_has_no_process_that_calls_out():
    children = psutil.Process().children(recursive=True)
    sockets = [c for child in children if child.is_running() for c in child.net_connections()]
    hosts = {c.laddr.ip.removeprefix("::ffff:") for c in sockets if c.status == "LISTEN"}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
    commands = " ".join(part for child in children for part in child.cmdline())
    assert "gcs_server" in commands
    assert "dashboard/dashboard.py" not in commands  # it holds the usage report and the probe


def test_it_refuses_a_caller_without_the_token():
    address = ray.get_runtime_context().gcs_address
    code = f"from ray._raylet import GcsClient; print(GcsClient({address!r}).internal_kv_get(b'k'))"
    for token, allowed in [(os.environ["RAY_AUTH_TOKEN"], True), ("0" * 64, False)]:
        env = os.environ | {"RAY_AUTH_TOKEN": token}
        ran = subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, timeout=120
        )
        assert (ran.returncode == 0) == allowed


def test_a_request_that_can_never_be_met_fails_before_any_work(tmp_path, cohorts):
    study = write_study(tmp_path, cohorts("sulcus"), overrides={"resources.workers_per_fold": 3})
    with pytest.raises(plica.ClusterError, match="2 CPUs and 0 GPUs have room for 2"):
        plica.sweep(study, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_two_workers_and_one_end_with_the_same_weights(tmp_path, cohorts):
    """Within 1e-5, with mixup, flips, class weights and a last batch of one.

    Only one row has a `side`, so at each step a worker has no label for that task.
    """
    overrides = EXACT | {
        "inputs": {"open": STILL | {"column": "open"}},
        "tasks.side.mirror": {"left": "right"},
        "training": {"epochs": 2, "batch_size": 8, "lr": 1e-3, "precision": "fp32"},
    }
    trials = []
    for mixup in (0, 0.4):
        prepared, settings = prepared_study(
            tmp_path, cohorts("paralysis"), "paralysis", overrides | {"training.mixup": mixup}
        )
        trials.append(settings)
    labels = prepared.cohort.labels
    masked = labels | {"side": np.where(np.arange(len(labels["side"])) == 3, labels["side"], -1)}
    cohort = dataclasses.replace(prepared.cohort, labels=masked)

    def train():
        results = []
        for settings in trials:
            learner = Learner(cohort, settings, Cache())
            network, history = learner.train(np.arange(33), 0)
            scored = [learner.predict(network, np.arange(40, 40 + count)) for count in (1, 7)]
            weights = {key: value.numpy() for key, value in network.state_dict().items()}
            results.append({"weights": weights, "history": history, "scored": scored})
        return learner.group.size, results

    trainer = TorchTrainer(
        train,
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(storage_path=str(tmp_path)),
    )
    (two, together), (one, alone) = trainer.fit().return_value, train()
    assert (two, one) == (2, 1)
    assert np.abs(alone[0]["weights"]["readout.heads.1.1.weight"]).max() > 1e-3
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=1e-4)


def test_tune_and_ddp_score_every_row_once_as_one_process_does(tmp_path, cohorts):
    space = EXACT | {"training.lr": {"choice": [1e-3, 1e30]}, "validation.folds": 3}
    study = write_study(tmp_path, cohorts("carcinoma", 25), "sulcus", space | {"data.where": {}})
    runs = {
        "here": {"ray": False},
        "tune": {},
        "ddp": {"overrides": ["resources.workers_per_fold=2", "search.refit=false"]},
    }
    tables = []
    for name, options in runs.items():
        summary = plica.sweep(study, out=tmp_path / name, **options)
        assert summary["trials"] == {"completed": 1, "pruned": 0, "failed": 1}
        assert "NaN" in (tmp_path / name / "report.html").read_text()
        table = pd.read_parquet(tmp_path / name / "predictions.parquet").sort_values("row")
        assert table["row"].tolist() == list(range(len(pd.read_csv(cohorts("carcinoma", 25)))))
        assert (table.groupby("subject")["fold"].nunique() == 1).all()
        tables.append(np.stack(table["probabilities"]))
    np.testing.assert_allclose(tables[1], tables[0], atol=1e-4)
    np.testing.assert_allclose(tables[2], tables[0], atol=1e-4)
    assert (tmp_path / "tune/winner/bundle.json").exists()

    for _ in range(60):
        groups = {group["state"] for group in ray.util.placement_group_table().values()}
        if groups == {"REMOVED"} and ray.available_resources().get("CPU") == 2:
            break
        time.sleep(0.5)
    assert (groups, ray.available_resources()["CPU"]) == ({"REMOVED"}, 2)
