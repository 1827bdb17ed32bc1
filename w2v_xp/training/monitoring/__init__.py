"""Callbacks and progress reporting."""
