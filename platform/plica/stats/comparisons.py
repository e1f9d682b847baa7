"""Paired comparisons between trials and along settings. Higher is better throughout."""

import json
from collections.abc import Mapping
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kruskal

from plica.stats.intervals import LEVEL, Difference, difference
from plica.stats.standings import Standings

MOST_NUMERIC_LEVELS = 4


def gaps_to(winner: str, standings: Standings) -> dict[str, Difference]:
    """Each other trial's score less the winner's.

    The winner is itself a result, so the intervals are wide enough to hold for every pair at once.
    """
    best, scored = standings.trials.index(winner), np.flatnonzero(standings.scored)
    return {
        standings.trials[k]: difference(
            float(standings.scores[k] - standings.scores[best]),
            standings.drawn[k] - standings.drawn[best],
            comparisons=comb(len(scored), 2),
        )
        for k in scored
        if k != best
    }


def levels_of(values: Mapping[str, Any]) -> dict[str, list[str]]:
    """The trials at each value of a setting. A number with many values is cut into thirds."""
    if all(type(value) in (int, float) for value in values.values()):
        numbers = pd.Series(values).sort_values(kind="stable")
        if numbers.nunique() > MOST_NUMERIC_LEVELS:
            values = thirds(numbers).to_dict()
        else:
            values = {trial: values[trial] for trial in numbers.index}
    levels: dict[str, list[str]] = {}
    for trial, value in values.items():
        levels.setdefault(as_text(value), []).append(trial)
    return levels


def thirds(numbers: pd.Series) -> pd.Series:
    """For each number, the range of the third that it falls in."""
    bands = numbers.groupby(numbers.quantile([1 / 3, 2 / 3]).searchsorted(numbers))
    return bands.transform("min").map(as_text) + " to " + bands.transform("max").map(as_text)


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def compare_levels(standings: Standings, levels: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    """What a search confined to each level would have scored, the best level first.

    Each level's best trial is corrected for its own selection, so that more trials are no
    advantage. Empty if there is nothing to compare.
    """
    found = []
    for level, members in _members(standings, levels).items():
        finished = members[standings.completed[members]]
        among = finished if len(finished) else members
        best = standings.best(among)
        entry = {
            "level": level,
            "trials": len(members),
            "best": standings.trials[best],
            "pruned": not len(finished),
            "estimate": standings.scores[best] - standings.optimism(among),
        }
        found.append((entry, standings.drawn[best]))
    if len(found) < 2:
        return []
    found.sort(key=lambda pair: (pair[0]["pruned"], -pair[0]["estimate"]))
    top, top_draws = found[0]
    top["difference"] = None
    for entry, draws in found[1:]:
        gap = entry["estimate"] - top["estimate"]
        entry["difference"] = difference(gap, draws - top_draws, comparisons=comb(len(found), 2))
    return [entry for entry, _ in found]


def importance(
    standings: Standings, settings: Mapping[str, Mapping[str, list[str]]]
) -> list[dict[str, Any]]:
    """The share of the trials' ranking that each setting explains beyond chance, largest first.

    This is Kruskal-Wallis's eta squared, among the trials to which the setting applies.
    """
    found: list[dict[str, Any]] = []
    for setting, levels in settings.items():
        groups = list(_members(standings, levels).values())
        count, freedom = sum(map(len, groups)), len(groups) - 1
        if freedom < 1 or count <= len(groups):
            continue
        scores = [standings.scores[group] for group in groups]
        statistic, p = kruskal(*scores) if np.ptp(np.concatenate(scores)) else (0, 1)
        share = max(0, (statistic - freedom) / (count - len(groups)))
        found.append({"setting": setting, "trials": count, "share": share, "p": p})
    for entry in found:
        entry["mattered"] = entry["p"] * len(found) < 1 - LEVEL
    return sorted(found, key=lambda entry: -entry["share"])


def _members(standings: Standings, levels: Mapping[str, list[str]]) -> dict[str, np.ndarray]:
    index = {standings.trials[k]: k for k in np.flatnonzero(standings.scored)}
    members = {
        level: sorted(index[trial] for trial in trials if trial in index)
        for level, trials in levels.items()
    }
    return {level: np.array(found) for level, found in members.items() if found}
