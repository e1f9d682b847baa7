"""Searches over generated trials whose true AUROC is known, run by the product's own parts.

`PYTHONPATH=tests python -m stats.simulation` checks further cohorts, for docs/statistics.md.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plica.search.proposals import Proposer
from plica.stats.cases import read_model
from plica.stats.contest import Contest
from plica.stats.objective import Objective, trails
from plica.study.schema import Study
from stats.tables import BINARY, risks_with, table_of

FOLDS = 5
OBJECTIVE = Objective(("lesion",), "auroc")
# Of a subject's noise: common to all trials, shared with nearby settings, and a trial's own.
COMMON, NEARBY, OWN = 0.4, 0.4, 0.2
NEARNESS = 0.3


@dataclass(frozen=True)
class World:
    worst: float
    best: float
    subjects: int = 100
    trials: int = 16
    one_in: int = 2
    """One subject in this many is positive."""


def simulate(world, repeats, seed):
    """The means over `repeats` searches."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame([search(world, rng) for _ in range(repeats)]).mean()


def search(world, rng):
    places = propose(world.trials, int(rng.integers(2**31)))
    nearness = np.exp(-((places[:, None] - places) ** 2).sum(2) / 2 / NEARNESS**2)
    covariance = COMMON + NEARBY * nearness + OWN * np.eye(world.trials)
    noise = np.linalg.cholesky(covariance) @ rng.normal(size=(world.trials, world.subjects))
    quality = np.exp(-2 * ((places - rng.uniform(size=3)) ** 2).sum(1))
    truth = world.worst + (world.best - world.worst) * quality

    number = np.arange(world.subjects)
    labels, fold = (number % world.one_in == 0).astype(int), number // world.one_in % FOLDS
    completed, leader = {}, None
    for k in range(world.trials):
        table = table_of(risks_with(truth[k], labels, noise[k]), labels, trial=str(k), fold=fold)
        model = read_model(table, BINARY)
        if leader and any(trails(*first(n, model, leader), OBJECTIVE) for n in range(1, FOLDS)):
            continue
        completed[str(k)] = table
        leader = max(leader or model, model, key=OBJECTIVE.of)

    contest = Contest(pd.concat(completed.values()), BINARY, completed, {})
    winner = contest.winner(OBJECTIVE)
    found = contest.scorers(winner, OBJECTIVE)["lesion"].estimate("auroc")["auroc"]
    real = truth[int(winner)]
    return {
        "uncorrected": found["uncorrected"] - real,
        "bias": found["estimate"] - real,
        "coverage": found["low"] <= real <= found["high"],
        "pruned": 1 - len(completed) / world.trials,
    }


def first(folds, *models):
    return [{"lesion": [c.where(c.fold < folds) for c in model["lesion"]]} for model in models]


def propose(trials, seed):
    """Each trial's three settings, from 0 to 1."""
    unit = {"uniform": [0, 0.999]}
    study = Study.model_validate(
        {
            "name": "simulated",
            "data": {"manifest": "manifest.csv", "subject": "subject"},
            "inputs": {"frame": {"kind": "image", "column": "path"}},
            "tasks": {"lesion": {"column": "label"}},
            "training": {"weight_decay": unit, "warmup": unit, "mixup": unit},
            "validation": {"seed": seed},
            "search": {"trials": trials},
        }
    )
    return np.array([[*point.chosen.values()] for point in iter(Proposer(study).propose, None)])


if __name__ == "__main__":
    for world in (
        World(0.5, 0.5, subjects=44),
        World(0.85, 0.97, subjects=44),
        World(0.55, 0.85, one_in=10),
        World(0.55, 0.85, subjects=300, trials=32),
    ):
        print(world, simulate(world, 200, seed=1).round(3).to_dict(), flush=True)
