"""Proposing trials and running one. It runs without Ray."""
