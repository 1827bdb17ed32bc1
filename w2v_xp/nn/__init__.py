"""Layers, losses, models and optimizers, written against `xp` alone."""
