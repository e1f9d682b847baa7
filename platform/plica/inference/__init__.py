"""Load a bundle, predict and explain."""
