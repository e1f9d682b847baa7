"""Paired comparisons between trials and along settings. Higher is better throughout."""

import json
from collections.abc import Mapping
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from plica.stats.intervals import LEVEL, Difference, critical_value, difference, spread
from plica.stats.standings import Standings

MOST_NUMERIC_LEVELS = 4


def gaps_to(winner: str, standings: Standings) -> dict[str, Difference]:
    """Each other trial's score less the winner's, with intervals that hold for all at once.

    Among many trials some always look worse by chance, so the critical value is that of the
    largest standardised gap in each resample.
    """
    best = standings.trials.index(winner)
    others = [k for k in np.flatnonzero(standings.scored) if k != best]
    if not others:
        return {}
    gaps = standings.scores[others] - standings.scores[best]
    drawn = standings.drawn[others] - standings.drawn[best]
    errors = np.array([max(spread(draws), 1e-9) for draws in drawn])
    largest = np.nan_to_num(np.abs(drawn - gaps[:, None]) / errors[:, None]).max(0)
    critical = max(float(np.quantile(largest, LEVEL)), critical_value())
    return {
        standings.trials[k]: difference(float(gap), draws, critical)
        for k, gap, draws in zip(others, gaps, drawn, strict=True)
    }


def levels_of(values: Mapping[str, Any]) -> dict[str, list[str]]:
    """The trials at each value of a setting. A number with many values is cut into thirds."""
    if all(type(value) in (int, float) for value in values.values()):
        numbers = pd.Series(values).sort_values(kind="stable")
        if numbers.nunique() > MOST_NUMERIC_LEVELS:
            thirds = numbers.groupby(pd.qcut(numbers, 3, labels=False, duplicates="drop"))
            return {f"{part.min():.3g} to {part.max():.3g}": [*part.index] for _, part in thirds}
        values = {trial: values[trial] for trial in numbers.index}
    levels: dict[str, list[str]] = {}
    for trial, value in values.items():
        levels.setdefault(as_text(value), []).append(trial)
    return levels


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
    (top, top_draws), critical = found[0], critical_value(comb(len(found), 2))
    top["difference"] = None
    for entry, draws in found[1:]:
        gap = entry["estimate"] - top["estimate"]
        entry["difference"] = difference(gap, draws - top_draws, critical)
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
        ranks = pd.Series(standings.scores[np.concatenate(groups)]).rank()
        means = ranks.groupby(np.repeat(range(len(groups)), [*map(len, groups)])).transform("mean")
        statistic = (count - 1) * means.var() / ranks.var() if ranks.var() else 0
        share = max(0, (statistic - freedom) / (count - len(groups)))
        p = chdtrc(freedom, statistic)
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
