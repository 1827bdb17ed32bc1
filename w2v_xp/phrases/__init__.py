"""Detecting multi-word phrases, and joining them into single tokens."""
