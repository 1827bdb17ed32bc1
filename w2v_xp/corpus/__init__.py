"""From text to word ids: reading, the vocabulary, and the tables that sampling needs."""
