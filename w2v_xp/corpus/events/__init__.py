"""Event logs as corpora."""
