import numpy as np
import pytest
from sklearn import metrics as sk

from plica.stats.cases import read_model
from plica.stats.metrics import METRICS
from plica.stats.names import SEARCH_METRICS
from plica.stats.resampling import Resamples
from stats.tables import BINARY, table_of


def scikit_learn(y, p, w):
    count, said = p.shape[1], p.argmax(1)
    scored = [1] if count == 2 else range(count)
    options = {"average": "binary" if count == 2 else "macro", "sample_weight": w}

    def each(function, score):
        return np.mean([function(y == k, score(k), sample_weight=w) for k in scored])

    return {
        "auroc": each(sk.roc_auc_score, lambda k: p[:, k]),
        "average_precision": each(sk.average_precision_score, lambda k: p[:, k]),
        "accuracy": sk.accuracy_score(y, said, sample_weight=w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, said, sample_weight=w),
        "sensitivity": sk.recall_score(y, said, **options),
        "specificity": np.mean(
            [sk.recall_score(y != k, said != k, sample_weight=w) for k in scored]
        ),
        "precision": sk.precision_score(y, said, **options),
        "f1": sk.f1_score(y, said, **options),
        "macro_f1": sk.f1_score(y, said, average="macro", sample_weight=w),
        "kappa": sk.cohen_kappa_score(y, said, sample_weight=w),
        "mcc": sk.matthews_corrcoef(y, said, sample_weight=w),
        "brier": sk.brier_score_loss(y, p, sample_weight=w),
        "loss": sk.log_loss(y, p, sample_weight=w),
    }


@pytest.mark.parametrize("count", [2, 4])
def test_every_metric_matches_scikit_learn_with_ties_and_weights(count):
    rng = np.random.default_rng(count)
    classes = {"lesion": list("abcd")[:count]}
    labels = rng.integers(count, size=120)
    votes = rng.integers(1, 4, size=(120, count)) + np.eye(count)[labels]
    table = table_of(votes / votes.sum(1, keepdims=True), labels, classes)
    (cases,) = read_model(table, classes)["lesion"]
    weights = rng.integers(0, 3, size=(120, 3)) * rng.uniform(0.1, 1, size=(120, 1))
    for draw in range(3):
        expected = scikit_learn(cases.label, cases.probabilities, weights[:, draw])
        found = {name: metric.compute(cases, weights)[draw] for name, metric in METRICS.items()}
        assert found == pytest.approx(expected)


def test_search_metrics_exist():
    assert set(SEARCH_METRICS) <= set(METRICS)


@pytest.mark.filterwarnings("error")
def test_one_class_leaves_metrics_undefined_rather_than_wrong():
    (cases,) = read_model(table_of([0.2, 0.4, 0.3], [0, 0, 0]), BINARY)["lesion"]
    undefined = {name for name, metric in METRICS.items() if np.isnan(metric(cases))}
    expected = {"auroc", "average_precision", "sensitivity", "precision", "f1", "kappa", "mcc"}
    assert undefined == expected


def test_rows_average_into_cases_and_subjects_weigh_the_same():
    table = table_of(
        [0.9, 0.3, 0.2, 0.1, 0.4, 0.5],
        [1, -1, 1, 1, 0, -1],
        subject=list("aaaabc"),
        case=["1", "1", "2", "3", "1", "1"],
        fold=0,
    )
    (cases,) = read_model(table, BINARY)["lesion"]
    assert cases.probabilities[:, 1] == pytest.approx([0.6, 0.2, 0.1, 0.4])
    assert METRICS["accuracy"](cases) == pytest.approx((1 / 3 + 1) / 2)


def test_resamples_draw_whole_subjects():
    labels = np.arange(40) % 2
    risks = np.random.default_rng(0).uniform(size=40)
    subjects = [f"s{k:06}" for k in range(40)]
    once = read_model(table_of(risks, labels), BINARY)["lesion"]
    copies = table_of(np.tile(risks, 5), np.tile(labels, 5), subject=subjects * 5)
    fivefold = read_model(copies, BINARY)["lesion"]
    resamples = Resamples.draw(fivefold)
    assert (resamples.counts.sum(0) == 40).all()
    auroc = METRICS["auroc"]
    assert resamples.score(fivefold, auroc) == pytest.approx(resamples.score(once, auroc))
