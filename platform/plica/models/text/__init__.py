"""Encoders for text."""
