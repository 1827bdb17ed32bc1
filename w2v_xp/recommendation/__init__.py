"""Predicting the next items of a user: the score, its evaluation, and item features."""
