"""One vector for each text: the mean of its words' vectors."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from w2v_xp.backend import Array
from w2v_xp.corpus.ids import BREAK
from w2v_xp.vectors.cosines import normalize_rows
from w2v_xp.vectors.terms import find_rows, resolve_key_aliases
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.subwords import sum_bags

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

HALF_WEIGHT_FREQUENCY = 1e-3  # a word with this relative frequency has the weight 0.5
BATCH_SIZE = 2**21  # characters or tokens
EMPTY_TEXT_SIZE = 64  # each text also costs a row of the result

type Text = str | Iterable[Key] | None

logger = logging.getLogger("w2v_xp")


class EncodedBatch(NamedTuple):
    """Some texts' vectors, and how many tokens and unknown tokens each has."""

    vectors: Array
    tokens: np.ndarray
    unknown: np.ndarray


def encode_batches(
    wv: KeyedVectors,
    texts: Iterable[Text],
    weighted: bool = True,
    normalize: bool = False,
    lowercase: bool | None = None,
    tokenizer: str | Callable[[str], list[str]] | None = None,
) -> Iterator[EncodedBatch]:
    """`KeyedVectors.encode` in bounded memory. Yields at least one batch, which may be empty."""
    from w2v_xp.corpus.readers.keys import unpack_keys  # pyarrow is slow to import
    from w2v_xp.corpus.readers.preprocessing import TextPreprocessor, iterate_values

    reader, tokens, unknown = TextPreprocessor(wv.reading, lowercase, tokenizer), 0, 0
    for batch in _split_batches(iterate_values(texts)):
        keys, codes = reader.make_chunk(batch)
        with wv.device.activate():
            encoded = _average_tokens(
                wv, resolve_key_aliases(wv, unpack_keys(keys)), codes, weighted
            )
            encoded = (
                encoded._replace(vectors=normalize_rows(encoded.vectors)) if normalize else encoded
            )
        tokens, unknown = tokens + int(encoded.tokens.sum()), unknown + int(encoded.unknown.sum())
        yield encoded
    message = f"{unknown:,} of {tokens:,} tokens were unknown ({unknown / max(1, tokens):.1%})"
    if 2 * unknown > tokens:
        logger.warning("%s: do the case and the tokenizer match those of the vectors?", message)
    else:
        logger.info(message)


def _split_batches(texts: Iterable[Text]) -> Iterator[list[Text]]:
    batch: list[Text] = []
    size = 0
    for text in texts:
        if size >= BATCH_SIZE:
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += EMPTY_TEXT_SIZE + (len(text) if isinstance(text, Sized) else 0)
    yield batch


def _average_tokens(
    wv: KeyedVectors, keys: list[Key], codes: np.ndarray, weighted: bool
) -> EncodedBatch:
    """Average the texts `keys[codes]`, each of which ends in BREAK."""
    device, (rows, found_mask) = wv.device, wv.lookup(keys)
    is_token = np.fromiter((key != "" for key in keys), bool, len(keys))
    found_mask &= is_token
    weights = _compute_weights(wv, keys) if weighted else np.ones(len(keys))
    ends = np.flatnonzero(codes == BREAK)
    used = np.flatnonzero(np.append(found_mask, False)[codes])
    skipped = np.flatnonzero(np.append(is_token & ~found_mask, False)[codes])
    starts, words = np.append(0, used.searchsorted(ends)), codes[used]
    known_counts, unknown = np.diff(starts), np.diff(skipped.searchsorted(ends), prepend=0)

    totals = np.ones(len(ends))
    totals[known_counts > 0] = np.add.reduceat(weights[words], starts[:-1][known_counts > 0])
    dtype = device.xp.result_type(rows.dtype, device.xp.float32)
    sums = sum_bags(rows * device.put(weights[:, None], dtype), starts, words)
    return EncodedBatch(sums / device.put(totals[:, None], dtype), known_counts + unknown, unknown)


def _compute_weights(wv: KeyedVectors, keys: list[Key]) -> np.ndarray:
    """Arora, Liang and Ma's smooth inverse frequency. A word that has no row is rare."""
    rows = find_rows(wv, keys)
    frequencies, has_row = np.zeros(len(keys)), rows >= 0
    if wv.counts is not None and (total := wv.counts.sum()):
        frequencies[has_row] = wv.counts[rows[has_row]] / total
    else:  # Zipf's law, since files list the most frequent words first
        frequencies[has_row] = 1 / (
            (rows[has_row] + 1) * (np.log(max(1, len(wv))) + np.euler_gamma)
        )
    return HALF_WEIGHT_FREQUENCY / (HALF_WEIGHT_FREQUENCY + frequencies)
