"""Training with character n-grams."""
