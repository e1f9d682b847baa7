"""The study file: its schema, distributions and overrides."""
