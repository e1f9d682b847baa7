"""Encoders for audio."""
