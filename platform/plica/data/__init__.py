"""The manifest, the folds and the decoded cache."""
