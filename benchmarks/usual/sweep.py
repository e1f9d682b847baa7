"""A Tuner whose trial runs a TorchTrainer for each fold, or with `one_fit` for all of them.

python -m benchmarks.usual.sweep PLAN.json       writes FOLDER/trialN-foldK.parquet
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import pandas as pd
import ray
import ray.train.torch
import torch
from benchmarks.usual.data import Recordings, collate
from benchmarks.usual.model import Model
from ray import tune
from torch.utils.data import DataLoader


def train_fold(config: dict[str, Any], fold: int) -> None:
    table, kinds = pd.read_parquet(config["table"]), config["kinds"]
    train, scored = table[table["fold"] != fold], table[table["fold"] == fold]
    torch.manual_seed(0)
    model = Model(kinds, config["adapt"])
    backbone = list(model.encoders.parameters()) if config["adapt"] == "full" else []
    new = [p for p in model.parameters() if p.requires_grad and all(p is not b for b in backbone)]
    rates = [config["lr"], 5 * config["lr"]]
    optimiser = torch.optim.AdamW([{"params": backbone}, {"params": new}])
    parallel = ray.train.torch.prepare_model(model)
    size, views = 32 // config["workers"], 2 if config["adapt"] == "frozen" else 0
    loader = DataLoader(Recordings(train, kinds, views), size, shuffle=True, collate_fn=collate)
    loader = ray.train.torch.prepare_data_loader(loader)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rates, config["epochs"] * len(loader), pct_start=0.1, cycle_momentum=False
    )
    weights = 1 / torch.tensor(train["y"].to_numpy()).bincount()
    model.train()
    for epoch in range(config["epochs"]):
        if config["workers"] > 1:
            loader.sampler.set_epoch(epoch)
        for batch in loader:
            torch.nn.functional.cross_entropy(parallel(batch), batch["y"], weights).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    if ray.train.get_context().get_world_rank() == 0:
        risks, rows = [], []
        with torch.no_grad():
            for batch in DataLoader(Recordings(scored, kinds, 1), 32, collate_fn=collate):
                risks += model.eval()(batch).softmax(dim=1)[:, 1].tolist()
                rows += batch["row"].tolist()
        result = pd.DataFrame({"trial": config["trial"], "row": rows, "risk": risks})
        result.to_parquet(Path(config["folder"], f"{config['trial']}-fold{fold}.parquet"))
    ray.train.report({"fold": fold})


def train_folds(config: dict[str, Any]) -> None:
    for fold in config["folds"]:
        train_fold(config, fold)


def trial(config: dict[str, Any]) -> None:
    config = config["all"]
    for folds in [config["folds"]] if config["one_fit"] else [[f] for f in config["folds"]]:
        ray.train.torch.TorchTrainer(
            train_folds,
            train_loop_config=config | {"folds": folds},
            scaling_config=ray.train.ScalingConfig(
                num_workers=config["workers"], resources_per_worker={"CPU": config["cpus"]}
            ),
            run_config=ray.train.RunConfig(f"{config['trial']}-{folds[0]}", config["folder"]),
        ).fit()


def main(plan: dict[str, Any]) -> None:
    """Trials hold a slot and no CPU, so that the workers get every core."""
    trials, cores = plan.pop("trials"), os.cpu_count() or 1
    slots = max(1, min(len(trials), cores // plan["workers"]))
    plan["cpus"] = cores // (slots * plan["workers"])
    ray.init(resources={"slot": slots}, include_dashboard=False, log_to_driver=False)
    results = tune.Tuner(
        tune.with_resources(trial, tune.PlacementGroupFactory([{"slot": 1}])),
        param_space={"all": tune.grid_search([plan | own for own in trials])},
        tune_config=tune.TuneConfig(trial_dirname_creator=lambda trial: trial.trial_id),
        run_config=tune.RunConfig(storage_path=plan["folder"], verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
