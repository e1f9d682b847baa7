import numpy as np
import pandas as pd
import pytest

from plica.audit.covariates import Covariate
from plica.audit.shortcuts import FALSE_ALARMS, find_shortcuts
from plica.audit.target import Target


def noise(rng, subjects, classes, rows_each):
    """Six covariates and a label, all drawn independently for each subject."""
    owner = np.repeat(np.arange(subjects), rows_each)
    labels = rng.permutation(subjects)[owner] % classes
    folds = pd.Series(np.arange(subjects)).groupby(labels[::rows_each]).cumcount().to_numpy() % 5
    target = Target("t", list("abc"[:classes]), np.arange(len(owner)), labels, owner, folds[owner])
    covariates = []
    for levels in (2, 4, 9):
        cells = pd.Series(rng.integers(levels, size=subjects)[owner].astype(str))
        covariates.append(Covariate(f"code{levels}", cells, None, True))
        covariates.append(Covariate(f"size{levels}", cells, rng.normal(size=subjects)[owner], True))
    return covariates, target


@pytest.mark.long
@pytest.mark.parametrize(
    ("subjects", "classes", "rows_each"), [(40, 2, 10), (200, 2, 1), (90, 3, 2)]
)
def test_false_alarms_are_rare(subjects, classes, rows_each):
    rng = np.random.default_rng(0)
    alarms = [
        find_shortcuts(*noise(rng, subjects, classes, rows_each)).findings for _ in range(300)
    ]
    rate = np.mean([bool(findings) for findings in alarms])
    print(f"false alarms: {rate:.3f}")
    assert rate <= 3 * FALSE_ALARMS
