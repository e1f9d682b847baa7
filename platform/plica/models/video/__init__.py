"""Encoders for video."""
