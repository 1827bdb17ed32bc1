"""Quality scores for the benchmarks."""

from pathlib import Path

import numpy as np

from w2v_xp import KeyedVectors, to_cpu
from w2v_xp.training.pretrained import ForeignVectors

MODELS = {"skipgram": 1, "cbow": 0}
PAIR_SETS = ("EN-MEN-TR-3k.txt", "EN-MTurk-771.txt", "simlex999.txt", "wordsim353.tsv")
ANALOGY_SET = "questions-words.txt"
ANALOGY_WORDS = 30_000


def score_vectors(wv: ForeignVectors, directory: Path) -> np.ndarray:
    """Similarity (mean Spearman of four sets) and analogy (3CosAdd among the most frequent words).

    `wv` may be gensim's.
    """
    vectors = KeyedVectors.from_arrays(wv.index_to_key, to_cpu(wv.vectors))
    similarity = np.mean(
        [vectors.evaluate_word_pairs(directory / name)[1][0] for name in PAIR_SETS]
    )
    return np.array(
        [similarity, vectors.evaluate_word_analogies(directory / ANALOGY_SET, ANALOGY_WORDS)[0]]
    )


def generate_baskets(
    items: int = 200, size: int = 10, baskets: int = 20_000, length: int = 10, seed: int = 0
) -> np.ndarray:
    """Baskets of items. Item `i` is of cluster `i // size`; a third of each basket is noise."""
    random = np.random.default_rng(seed)
    cluster = random.integers(items // size, size=(baskets, 1))
    members = cluster * size + random.integers(size, size=(baskets, length))
    return np.where(
        random.random(members.shape) < 1 / 3, random.integers(items, size=members.shape), members
    )


def compute_cluster_purity(wv: KeyedVectors, size: int = 10) -> float:
    """The fraction of each item's nearest neighbours that are of its own cluster."""
    neighbours = wv.most_similar_batch(wv.index_to_key, topn=size - 1)
    pairs = [(item, other) for item, near in zip(wv, neighbours, strict=True) for other, _ in near]
    return float(np.mean([int(item) // size == int(other) // size for item, other in pairs]))
