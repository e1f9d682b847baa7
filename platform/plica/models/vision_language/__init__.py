"""Encoders from models that were trained on pictures and text together."""
