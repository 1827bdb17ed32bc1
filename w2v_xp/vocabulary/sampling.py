"""The distributions that training derives from counts: subsampling and negative sampling."""

import numpy as np

from w2v_xp.backend import Array, to_cpu
from w2v_xp.backend.checks import check_ids, check_shape
from w2v_xp.errors import ArrayError


def count_ids(corpus: Array | None, counts: Array | None, size: int | None = None) -> np.ndarray:
    """Return each word's count on the host, from exactly one of `corpus` and `counts`."""
    if (corpus is None) == (counts is None):
        raise ArrayError("give either a corpus of word ids or their counts")
    if counts is None:
        ids = to_cpu(corpus).ravel()
        check_ids(ids, 2**31 if size is None else size)
        counts = np.bincount(ids, minlength=size or 0)
    host_counts = to_cpu(counts)
    check_shape(host_counts, "counts", ("words" if size is None else size,))
    if not (host_counts >= 0).all() or not host_counts.any():
        raise ArrayError("counts must not be negative, and at least one word must occur")
    return host_counts


def compute_keep_probabilities(counts: np.ndarray, sample: float) -> np.ndarray:
    """Return each word's probability of surviving subsampling, by word2vec.c's formula.

    As in gensim, a `sample` of 1 or more is the count above which subsampling starts.
    """
    if not sample:
        return np.ones(len(counts))
    threshold = sample * counts.sum() if sample < 1 else int(sample * (3 + 5**0.5) / 2)
    ratio = threshold / np.maximum(counts, 1)
    return np.asarray(np.minimum(1, np.sqrt(ratio) + ratio))


def compute_noise_distribution(counts: np.ndarray, exponent: float) -> np.ndarray:
    weights = np.where(counts > 0, np.maximum(counts, 1).astype(np.float64) ** exponent, 0)
    return np.asarray(weights / weights.sum())


def to_uint32_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Return probabilities as thresholds for a 32-bit random number."""
    return np.asarray(np.clip(probabilities * 2**32, 0, 2**32 - 1), np.uint32)


def build_alias_table(probabilities: np.ndarray) -> np.ndarray:
    """Walker's alias table: sample a row uniformly, then keep it or take its alias, by threshold.

    Each row has 1/n of the probability. An underfull word fills part of its row, and an overfull
    one fills the rest. With the cumulative deficits aligned to the cumulative surpluses, each
    underfull word takes from the overfull one at its start; one that is overdrawn, from the next.
    """
    mass = probabilities * len(probabilities)
    is_overfull = mass >= min(1, mass.max())
    underfull, overfull = np.flatnonzero(~is_overfull), np.flatnonzero(is_overfull)
    deficits = np.concatenate([[0], np.cumsum(1 - mass[underfull])])
    surpluses = np.cumsum(mass[overfull] - 1)[:-1]  # the last word absorbs the rounding error
    alias = np.empty(len(probabilities), np.uint32)
    alias[underfull] = overfull[np.searchsorted(surpluses, deficits[:-1], side="right")]
    alias[overfull] = np.append(overfull[1:], overfull[-1])
    taken = deficits[np.minimum(np.searchsorted(deficits, surpluses), len(underfull))]
    mass[overfull[:-1]] = 1 - (taken - surpluses)
    return np.stack([to_uint32_thresholds(mass), alias], axis=1)
