"""Encoders, fusion and heads. They know nothing of distribution."""
