"""Generated predictions tables whose true scores are known."""

from statistics import NormalDist

import numpy as np
import pandas as pd

BINARY = {"lesion": ["benign", "malignant"]}


def table_of(probabilities, labels, classes=BINARY, *, task="lesion", folds=5, **columns):
    """A row, a case and a subject for each label, unless `columns` say otherwise."""
    probabilities, rows = np.asarray(probabilities, float), np.arange(len(labels))
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    defaults = {
        "trial": "t0",
        "repeat": 0,
        "outer_fold": pd.array([None] * len(rows), "Int64"),
        "fold": rows // 2 % folds,
        "split": "validation",
        "row": rows,
        "subject": [f"s{row:06}" for row in rows],
        "case": [f"c{row:06}" for row in rows],
        "task": task,
        "label": [classes[task][k] if k >= 0 else None for k in labels],
        "probabilities": list(probabilities),
    }
    return pd.DataFrame(defaults | columns)


def risks_with(auroc, labels, noise):
    """Probabilities whose true AUROC is `auroc`, from standard normal noise."""
    gap = 2**0.5 * NormalDist().inv_cdf(auroc)
    return 1 / (1 + np.exp(-(noise + gap * (labels - 0.5))))


def trial_with(auroc, subjects, rng, **columns):
    labels = np.arange(subjects) % 2
    return table_of(risks_with(auroc, labels, rng.normal(size=subjects)), labels, **columns)
