"""Pure functions over the predictions table."""
