"""Converting keys and query terms to vectors. A *term* is a key or a vector."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import TYPE_CHECKING

import array_api_compat as compat
import numpy as np

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import put_rows, suppress_overflow_warnings, take_rows
from w2v_xp.backend.checks import check_shape
from w2v_xp.errors import ArrayError, OptionError, UnknownWordError
from w2v_xp.vectors.cosines import average_rows, normalize_rows
from w2v_xp.vectors.suggestions import suggest_keys
from w2v_xp.vocabulary.keys import Key

if TYPE_CHECKING:
    from typing import TypeIs

    from w2v_xp.vectors.keyed_vectors import KeyedVectors

NGRAM_BATCH_SIZE = 2**14  # out-of-vocabulary words

type Term = Key | Array
type Terms = Term | Iterable[Term | tuple[Term, float]] | None


def is_key(value: object) -> TypeIs[Key]:
    return isinstance(value, str | int | np.integer)


def list_terms(terms: Terms) -> list[Array]:
    """Convert one term, or several, to a list."""
    if terms is None or type(terms) is list:
        return list(terms or ())
    values: Array = terms
    if compat.is_array_api_obj(values) and values.ndim == 2:
        return [values[i, :] for i in range(values.shape[0])]
    is_vector = compat.is_array_api_obj(values) and "float" in str(values.dtype)
    return [values] if is_vector or is_key(values) else list(values)


def find_rows(wv: KeyedVectors, keys: Sequence[Key]) -> np.ndarray:
    """Return each key's row, or -1 if it is out of vocabulary."""
    return np.fromiter(map(wv.key_to_index.get, keys, repeat(-1)), np.int64, len(keys))


def resolve_key_aliases(wv: KeyedVectors, keys: Iterable[Key]) -> list[Key]:
    """Replace "42" by 42, or the reverse, if only that is a key: text cannot distinguish them."""

    def convert_key(key: Key) -> Key:
        if isinstance(key, str):
            is_integer = key.isascii() and key.removeprefix("-").isdecimal() and len(key) < 100
            alias: Key = int(key) if is_integer and str(int(key)) == key else key
        else:
            alias = str(key)
        return alias if alias in index else key

    index = wv.key_to_index
    return [key if key in index else convert_key(key) for key in keys]


def lookup_vectors(wv: KeyedVectors, keys: Sequence[Key]) -> tuple[Array, np.ndarray]:
    """See `KeyedVectors.lookup`."""
    if np.count_nonzero(found_mask := (rows := find_rows(wv, keys)) >= 0) == len(rows):
        return wv.storage.copy_rows(rows), found_mask
    present, missing, dtype = (
        np.flatnonzero(found_mask),
        np.flatnonzero(~found_mask),
        wv.storage.dtype,
    )
    with (device := wv.device).activate():
        vectors = device.xp.zeros((len(keys), wv.vector_size), dtype=dtype, device=device.handle)
        put_rows(vectors, device.put(present), wv.storage.copy_rows(rows[present]))
        if wv.ngrams is not None:
            for start in range(0, len(missing), NGRAM_BATCH_SIZE):
                batch = missing[start : start + NGRAM_BATCH_SIZE]
                means, found_mask[batch] = wv.ngrams.compute_means(
                    [keys[i] for i in batch.tolist()]
                )
                put_rows(vectors, device.put(batch), device.put(means, dtype))
    return vectors, found_mask


def lookup_existing(wv: KeyedVectors, keys: list[Key]) -> tuple[list[Key], Array]:
    """Return those of `keys` that have a vector, and their vectors."""
    vectors, found_mask = lookup_vectors(wv, keys)
    if np.count_nonzero(found_mask) == len(keys):
        return keys, vectors
    rows = wv.device.put(np.flatnonzero(found_mask))
    return [*compress(keys, found_mask)], take_rows(vectors, rows)


def make_unknown_key_error(wv: KeyedVectors, key: Key) -> UnknownWordError:
    message = f"Key {key!r} not present"
    if wv.ngrams is not None and isinstance(key, str):
        message += (
            " in the vocabulary, so it has no row"
            if key in wv
            else ", and none of its character n-grams was trained"
        )
    elif isinstance(key, int | np.integer) and isinstance(next(iter(wv), None), str):
        message += f": an integer is a key too, so for that row write wv.vectors[{key}]"
        return UnknownWordError(message, lambda: suggest_keys(key, {str(key)} & {*wv}))
    return UnknownWordError(message, lambda: suggest_keys(key, wv.key_to_index))


def check_vector(wv: KeyedVectors, values: Array) -> Array:
    """Validate a query vector, and move it to the device of `wv`."""
    xp = wv.device.xp
    with suppress_overflow_warnings():
        vector = wv.device.put(values, xp.result_type(wv.storage.dtype, xp.float32))
    check_shape(vector, "a query vector", (wv.vector_size,))
    if not bool(xp.all(xp.isfinite(vector))):
        raise ArrayError("a query vector has NaN or infinity: is it the mean of no words?")
    return vector


def stack_terms(
    wv: KeyedVectors, terms: Sequence[Term], normalize: bool, key_vectors: Array | None = None
) -> Array:
    """Return the terms as rows. As in gensim, only the vectors of keys are ever normalized.

    `key_vectors` are the vectors of the keys in `terms`, if the caller has looked them up.
    """
    rows = wv[[term for term in terms if is_key(term)]] if key_vectors is None else key_vectors
    rows = normalize_rows(rows) if normalize else rows
    if rows.shape[0] == len(terms):
        return rows
    key_rows = iter(list_terms(rows))
    return wv.device.xp.stack([next(key_rows) if is_key(t) else check_vector(wv, t) for t in terms])


def compute_mean_vector(
    wv: KeyedVectors,
    keys: Iterable[Term],
    weights: Iterable[float] | None,
    normalize: bool,
    ignore_missing: bool,
) -> Array:
    """See `KeyedVectors.get_mean_vector`."""
    if isinstance(keys, str):
        if keys not in wv.key_to_index and len(keys.split()) != 1:
            raise OptionError(
                f"expected a list of words, not the text {keys[:40]!r}: split it, or use "
                "encode([text])"
            )
        ignore_missing = False
    terms = list_terms(keys)
    if weights is None and ignore_missing and set(map(type, terms)) == {str}:
        rows = lookup_existing(wv, terms)[1]  # a fast path: programs call this once per text
        return average_rows(normalize_rows(rows) if normalize else rows)
    factors = [1.0] * len(terms) if weights is None else [float(weight) for weight in weights]
    if not terms or len(factors) != len(terms):
        raise OptionError(f"need keys and as many weights: got {len(terms)} and {len(factors)}")
    if not all(map(math.isfinite, factors)):
        raise OptionError("a weight is NaN or infinity: use finite numbers")
    if set(map(type, terms)) == {str} and all(map(wv.key_to_index.__contains__, terms)):
        return _average_weighted(wv, stack_terms(wv, terms, normalize, wv[terms]), factors)
    key_terms = [term for term in terms if is_key(term)]
    if not any(isinstance(key, str) or key in wv.key_to_index for key in key_terms):
        # gensim treats these integers as row indices, and its programs must not get zeros.
        ignore_missing &= not (key_terms and all(isinstance(key, str) for key in wv))
    existing, rows = (
        lookup_existing(wv, key_terms) if ignore_missing else (key_terms, wv[key_terms])
    )
    existing_set = set(existing)
    used = [i for i, term in enumerate(terms) if not is_key(term) or term in existing_set]
    rows = stack_terms(wv, [terms[i] for i in used], normalize, rows)
    return _average_weighted(wv, rows, [factors[i] for i in used])


def _average_weighted(wv: KeyedVectors, rows: Array, weights: list[float]) -> Array:
    return wv.device.put(np.divide(weights, sum(map(abs, weights)) or 1), rows.dtype) @ rows
