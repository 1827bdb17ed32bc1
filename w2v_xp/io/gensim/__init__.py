"""gensim's pickled files, read as plain data."""
