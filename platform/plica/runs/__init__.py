"""The run folder and the bundle: the only code that knows their formats."""
