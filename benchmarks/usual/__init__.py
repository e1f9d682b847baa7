"""The baseline: what an engineer writes from Ray's documentation. It imports nothing of plica."""
