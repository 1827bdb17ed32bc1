"""Files, threads, signals and the terminal: utilities that are independent of word2vec."""
