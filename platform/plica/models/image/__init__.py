"""Encoders for image."""
