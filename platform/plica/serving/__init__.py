"""Ray Serve: the app and its deployment."""
