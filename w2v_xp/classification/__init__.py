"""Text classification with fastText's model."""
