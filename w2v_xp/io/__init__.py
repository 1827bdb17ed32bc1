"""File formats. Each module converts between a file and plain data."""
