"""The names that `search.metric` may use. No imports: reading a study file stays fast."""

SEARCH_METRICS = (
    "auroc",
    "average_precision",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "macro_f1",
    "kappa",
    "mcc",
    "brier",
    "loss",
)
