"""The names of what is measured. No imports: reading a study file stays fast."""

History = list[dict[str, float]]
"""For each epoch of training: `loss`, `lr`, `<task>/loss` and `<task>/accuracy`."""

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
