"""What the commands do, from a study to its results."""
