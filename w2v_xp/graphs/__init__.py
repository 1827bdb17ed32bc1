"""Graphs as corpora: edge lists, random walks, and the evaluation of node vectors."""
