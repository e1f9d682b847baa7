"""Ray: connecting, Tune and Train."""
