"""Who is in each class: the first table of a clinical paper."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, kruskal

from plica.audit.covariates import Covariate
from plica.audit.target import Target

FEWEST_SUBJECTS = 5
"""A class needs this many. A value that fewer share is never quoted: it could identify them."""
_MOST_LEVELS = 10
_LONGEST_LEVEL = 60
_SMALLEST_EXPECTED = 5

Row = dict[str, Any]


def find_small_classes(target: Target) -> list[dict[str, Any]]:
    counts = zip(target.classes, target.counts, strict=True)
    few = ", ".join(f"{name!r} has {count}" for name, count in counts if count < FEWEST_SUBJECTS)
    message = (
        f"Some classes of {target.task} have under {FEWEST_SUBJECTS} subjects to learn from and "
        f"score: {few}. Merge them with others, or leave them out with data.where."
    )
    return [{"kind": "small_class", "task": target.task, "message": message}] if few else []


def describe_classes(covariates: list[Covariate], target: Target) -> list[Row]:
    """Each subject counts once in each of its classes, with the values of its first row there."""
    rows, labels = target.rows[target.firsts], target.labels[target.firsts]
    table = [_row("subjects", target.counts.tolist(), target)]
    for covariate in (covariate for covariate in covariates if covariate.input is None):
        if covariate.numbers is None:
            table += _levels(covariate.name, covariate.cells.iloc[rows], labels, target)
        else:
            table += _measurement(covariate.name, covariate.numbers[rows], labels, target)
    return table


def _levels(name: str, cells: pd.Series, labels: np.ndarray, target: Target) -> Iterator[Row]:
    sizes = cells.value_counts()
    # A subject with rows in several classes must not pass for several people.
    owners = pd.Series(target.subjects[target.firsts]).groupby(cells.to_numpy()).nunique()
    quotable = [v for v in sizes.index if owners[v] >= FEWEST_SUBJECTS and len(v) <= _LONGEST_LEVEL]
    shown = sorted(quotable[:_MOST_LEVELS])
    codes = pd.Index(shown, dtype="str").get_indexer(cells)
    counts = np.zeros((len(shown) + 1, len(target.classes)), int)
    np.add.at(counts, (codes, labels), 1)
    filled = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(filled.shape) < 2:
        return
    pearson = chi2_contingency(filled, correction=False)
    enough = (pearson.expected_freq < _SMALLEST_EXPECTED).mean() <= 0.2
    test = _test(pearson.pvalue, "chi-square" if enough else "chi-square (rough: small counts)")
    for level, own in zip([*shown, "(rarer values)"], counts, strict=True):
        if own.any():
            shares = own / np.maximum(target.counts, 1)
            texts = [f"{count} ({share:.0%})" for count, share in zip(own, shares, strict=True)]
            yield _row(f"{name}: {level or '(empty)'}", texts, target) | test
            test = {}


def _measurement(
    name: str, numbers: np.ndarray, labels: np.ndarray, target: Target
) -> Iterator[Row]:
    known = ~np.isnan(numbers)
    numbers, labels = numbers[known], labels[known]
    if len(set(labels)) < 2 or len(set(numbers)) < 2:
        return

    def quartiles(own: np.ndarray) -> str:
        if len(own) < FEWEST_SUBJECTS:
            return "too few"
        return "{:.5g} ({:.5g} to {:.5g})".format(*np.quantile(own, [0.5, 0.25, 0.75]))

    texts = [quartiles(numbers[labels == at]) for at in range(len(target.classes))]
    test = "Mann-Whitney" if len(set(labels)) == 2 else "Kruskal-Wallis"
    row = _row(f"{name}: median (quartiles)", texts, target)
    # For two classes, the two tests give the same p.
    yield row | _test(kruskal(*(numbers[labels == at] for at in set(labels))).pvalue, test)
    if not known.all():
        missing = target.counts - np.bincount(labels, minlength=len(target.classes))
        yield _row(f"{name}: (empty)", missing.tolist(), target)


def _row(title: str, values: list[Any], target: Target) -> Row:
    return {"": title, **dict(zip(target.classes, values, strict=True))}


def _test(p: float, name: str) -> Row:
    return {"p value": "<0.001" if p < 0.001 else f"{p:.3f}", "by the test": name}
