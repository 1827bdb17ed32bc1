"""Comparing sets of keys. `KeyedVectors` documents the arguments."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Iterable
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from w2v_xp.backend import to_cpu
from w2v_xp.errors import OptionError, import_extra
from w2v_xp.vectors.cosines import average_rows, normalize_rows
from w2v_xp.vectors.terms import list_terms, lookup_existing
from w2v_xp.vocabulary.keys import Key

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

MAX_WORD_PAIRS = 25_000_000
BYTES_PER_WORD_PAIR = 48  # the cost matrix and POT's solver measure 41

logger = logging.getLogger("w2v_xp")


def rank_by_centrality(
    wv: KeyedVectors, words: Iterable[Key], normalize: bool
) -> list[tuple[float, Key]]:
    keys, rows = lookup_existing(wv, words := list_terms(words))
    if not keys:
        raise OptionError(f"none of {words} has a vector")
    if len(keys) < len(words):
        logger.warning("ignoring words with no vector: %s", [w for w in words if w not in wv])
    rows = normalize_rows(rows) if normalize else rows
    scores = to_cpu(wv.device.xp.sum(rows * normalize_rows(average_rows(rows)), axis=1))
    return sorted(zip(scores.tolist(), keys, strict=True), key=itemgetter(0))[::-1]


def compute_movers_distance(
    wv: KeyedVectors, documents: tuple[Iterable[Key], Iterable[Key]], normalize: bool
) -> float:
    from scipy.spatial.distance import cdist

    transport = import_extra("ot", "wmd")
    weights, points = [], []
    for document in documents:
        if isinstance(document, str):
            raise OptionError(f"expected a list of words, not the text {document[:40]!r}: split it")
        counter = Counter(document)
        keys, rows = lookup_existing(wv, list(counter))
        if not keys:
            return math.inf
        counts = np.array([counter[key] for key in keys])
        weights.append(counts / counts.sum())
        points.append(normalize_rows(to_cpu(rows)) if normalize else to_cpu(rows))
    if (pair_count := math.prod(map(len, points))) > MAX_WORD_PAIRS:
        raise OptionError(
            f"wmdistance supports {MAX_WORD_PAIRS:,} pairs of distinct words, got "
            f"{len(points[0]):,} x {len(points[1]):,}: compare shorter texts, or use n_similarity"
        )
    # POT aborts the interpreter if an allocation fails. This raises MemoryError first.
    np.empty(pair_count * BYTES_PER_WORD_PAIR, np.uint8)
    # POT's default iteration limit would stop before the optimum for long texts.
    return float(transport.emd2(*weights, cdist(*points), numItermax=10**9))
