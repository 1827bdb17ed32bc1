"""fastText's binary model format."""
