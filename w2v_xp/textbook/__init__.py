"""The book's helpers, one-hot models and `Trainer`."""
