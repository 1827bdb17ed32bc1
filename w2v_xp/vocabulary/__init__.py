"""Keys and counts, and the tables derived from them: n-grams, sampling and the Huffman tree."""
