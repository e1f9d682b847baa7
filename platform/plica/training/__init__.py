"""The one training loop. It runs without Ray."""
