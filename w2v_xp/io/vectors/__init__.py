"""Vector files: word2vec text and binary, GloVe and the Embedding Projector."""
