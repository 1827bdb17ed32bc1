"""A text classifier as plain data, and its files."""
