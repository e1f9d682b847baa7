"""Everything that is said about one task of one model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from plica.stats import curves
from plica.stats.calibration import stack
from plica.stats.cases import Cases, Classes, pool
from plica.stats.comparisons import thirds
from plica.stats.decoder import Decoder, cross_fitting_groups
from plica.stats.metrics import METRICS
from plica.stats.scorer import Scorer
from plica.stats.unseen import fixed_scorers

CLASS_METRICS = ("auroc", "sensitivity", "specificity", "precision", "f1")
SUBGROUP_METRICS = ("auroc", "accuracy", "sensitivity", "specificity")
SMALLEST_SUBGROUP = 5
MOST_SUBGROUPS = 20
MOST_NUMBERED_GROUPS = 10


def describe_fixed_model(
    table: pd.DataFrame, classes: Classes, decoder: Decoder, groups: pd.DataFrame | None = None
) -> dict[str, dict[str, Any]]:
    """Each task's scores for one bundle's predictions. `groups` is indexed by manifest row."""
    groups = pd.DataFrame() if groups is None else groups
    scorers = fixed_scorers(table, classes, decoder)
    return {task: describe(scorer, classes[task], groups) for task, scorer in scorers.items()}


def describe(scorer: Scorer, classes: Sequence[str], groups: pd.DataFrame) -> dict[str, Any]:
    everyone, binary = pool(scorer.repeats), len(classes) == 2
    case_count = len(np.unique(everyone.row))
    per_class = {}
    for k, subjects in enumerate(everyone.subjects_per_class()):
        alone = against_rest(scorer, k)
        per_class[classes[k]] = {
            "subjects": subjects,
            **alone.estimate(*CLASS_METRICS),
            "roc": curves.roc(alone.repeats),
            "calibration": curves.calibration_curve(alone.repeats),
        }
    described = {
        "classes": list(classes),
        "subjects": scorer.subjects,
        "cases": case_count,
        **scorer.estimate(*METRICS),
        "per_class": per_class,
        "confusion": curves.confusion(scorer.repeats),
        "subgroups": {column: subgroups(scorer, groups[column]) for column in groups},
    }
    if binary:
        described["net_benefit"] = curves.net_benefit(scorer.repeats)
    if case_count > scorer.subjects and not _has_mixed_subjects(everyone):
        described["per_subject"] = scorer.map(_average_subjects).estimate("auroc")
    return described


def against_rest(scorer: Scorer, positive: int) -> Scorer:
    return scorer.map(lambda cases: cases.against_rest(positive))


def subgroups(scorer: Scorer, groups: pd.Series) -> dict[str, dict[str, Any]]:
    """Scores within each of the largest groups. Groups of a few subjects are pooled, unnamed."""
    everyone = pool(scorer.repeats)
    groups = _in_bands(groups.astype("str").fillna("")).replace("", "(not recorded)")
    sizes = pd.Series(everyone.subject).groupby(groups.loc[everyone.row].to_numpy()).nunique()
    named = sorted(sizes[sizes >= SMALLEST_SUBGROUP].nlargest(MOST_SUBGROUPS).index)
    members = {name: groups == name for name in named} | {"(small groups)": ~groups.isin(named)}
    results = {}
    for name, member in members.items():
        part = restrict(scorer, groups.index[member])
        if part.subjects >= SMALLEST_SUBGROUP:
            results[name] = {"subjects": part.subjects, **part.estimate(*SUBGROUP_METRICS)}
    return results


def beyond_baseline(scorer: Scorer, baseline: pd.DataFrame) -> dict[str, Any] | None:
    """What the model adds to a baseline's out-of-fold probabilities: manifest rows x classes."""
    model = restrict(scorer, baseline.index)
    if model.subjects < 2 * SMALLEST_SUBGROUP:
        return None

    def with_baseline(cases: Cases) -> Cases:
        sources = [baseline.loc[cases.row].to_numpy(), cases.probabilities]
        return cases.with_probabilities(stack(sources, cases, cross_fitting_groups(cases)))

    repeats = [c.with_probabilities(baseline.loc[c.row].to_numpy()) for c in model.repeats]
    alone, together = Scorer(repeats, model.resamples), model.map(with_baseline)
    return {
        "baseline": alone.estimate("auroc")["auroc"],
        "model": model.estimate("auroc")["auroc"],
        "together": together.estimate("auroc")["auroc"],
        "model_minus_baseline": model.minus(alone, "auroc"),
        "added": together.minus(alone, "auroc"),
    }


def restrict(scorer: Scorer, rows: pd.Index) -> Scorer:
    return scorer.map(lambda cases: cases.where(np.isin(cases.row, rows)))


def _in_bands(groups: pd.Series) -> pd.Series:
    """A measurement such as age is cut into thirds. Other columns stay as they are."""
    numbers = pd.to_numeric(groups[groups != ""].str.replace(",", "."), errors="coerce")
    if numbers.isna().any() or numbers.nunique() <= MOST_NUMBERED_GROUPS:
        return groups
    return thirds(numbers).reindex(groups.index, fill_value="")


def _has_mixed_subjects(cases: Cases) -> bool:
    return cases.subjects_per_class().sum() > len(set(cases.subject))


def _average_subjects(cases: Cases) -> Cases:
    codes = pd.factorize(cases.subject)[0]
    means = [np.bincount(codes, cases.weight * column) for column in cases.probabilities.T]
    first = np.unique(codes, return_index=True)[1]
    return cases.where(first).with_probabilities(np.column_stack(means))
