"""The text classifier on CPU threads: tokenizing, hashing, training and prediction."""
