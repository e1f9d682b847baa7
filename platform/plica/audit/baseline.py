"""Predict a label from covariates, for subjects that the fit never saw.

The model is weighted ridge regression on the classes' indicators, read as one Newton step of
logistic regression. Its closed form lets one pass over the rows fit every subset of covariates.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from plica.audit.covariates import Covariate
from plica.audit.target import Target

_MOST_LEVELS = 50
_KNOTS = 4
_BEND = 0.3
"""Scaled down, a bend shrinks more than the trend, and so needs more evidence."""
_PRIOR_SUBJECTS = 5
"""Each level's effect shrinks as if this many average subjects shared the level."""


class Baselines:
    def __init__(self, covariates: list[Covariate], target: Target) -> None:
        blocks = [_encode(covariate, target) for covariate in covariates]
        self._owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self._design = sparse.hstack(blocks, format="csr")
        self._fold_of = target.fold_of
        self.prior = (target.counts + 0.5) / (target.counts + 0.5).sum()
        self._moments = {fold: self._without(fold, target) for fold in np.unique(target.fold_of)}

    def probabilities(self, chosen: list[int]) -> np.ndarray:
        """Rows x classes, from the covariates at these positions."""
        columns = np.flatnonzero(np.isin(self._owner, chosen))
        design = self._design[:, columns]
        shifts = np.zeros((design.shape[0], len(self.prior)))
        for fold, (mean, scatter, covariance) in self._moments.items():
            ridge = scatter[np.ix_(columns, columns)] + _PRIOR_SUBJECTS * np.eye(len(columns))
            slopes = np.linalg.solve(ridge, covariance[columns])
            scored = self._fold_of == fold
            shifts[scored] = design[scored] @ slopes - mean[columns] @ slopes
        # One intercept for all folds: their own would rank the subjects against the label.
        return softmax(np.log(self.prior) + shifts / self.prior, axis=1)

    def _without(self, fold: int, target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The other folds' mean, and their scatter with themselves and with the classes."""
        kept = target.fold_of[target.rows] != fold
        design, weights = self._design[target.rows[kept]], target.weights[kept]
        indicators = np.eye(len(target.classes))[target.labels[kept]]
        weighted = design.T * weights
        sums = weighted.sum(axis=1)
        mean = sums / max(weights.sum(), 1)
        scatter = (weighted @ design).toarray() - np.outer(sums, mean)
        return mean, scatter, weighted @ indicators - np.outer(mean, weights @ indicators)


def _encode(covariate: Covariate, target: Target) -> sparse.csr_array:
    """Rows x features: the commonest levels, or a measurement's trend and bends."""
    if covariate.numbers is None:
        levels = covariate.cells.iloc[target.rows[target.firsts]].value_counts().index
        codes = pd.Index(levels[:_MOST_LEVELS]).get_indexer(covariate.cells) + 1
        return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
    numbers, missing = covariate.numbers, np.isnan(covariate.numbers)
    known = numbers[target.rows][~missing[target.rows]]
    knots = np.unique(np.quantile(known, np.linspace(0, 1, _KNOTS))) if len(known) else np.zeros(1)
    shapes = [np.linspace(-1, 1, len(knots)), *_BEND * np.eye(len(knots))]
    features = [np.nan_to_num(np.interp(numbers, knots, shape)) for shape in shapes]
    return sparse.csr_array(np.column_stack([*features, missing]))
