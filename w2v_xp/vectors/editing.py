"""Changing vectors and their attributes. `KeyedVectors` documents the arguments."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from itertools import filterfalse
from typing import TYPE_CHECKING

import array_api_compat as compat
import numpy as np

from w2v_xp.backend import Array, find_device, to_cpu
from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings, take_rows
from w2v_xp.backend.checks import check_shape
from w2v_xp.config import Range
from w2v_xp.errors import ArrayError, OptionError, UnknownWordError
from w2v_xp.io.vectors.data import AttributeValue
from w2v_xp.vectors.cosines import MAX_SAFE_NORM, are_safe_norms, normalize_rows, split_range
from w2v_xp.vectors.terms import find_rows, is_key, make_unknown_key_error
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.subwords import NgramTable

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

COUNT_RANGE = Range(int, 0, 2**62 - 1)


def check_attribute(name: str, value: object) -> AttributeValue:
    """Convert `value` to a Python scalar, which a file can store."""
    if name == "count":
        return COUNT_RANGE.check(name, value)
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(name, str) or not isinstance(value, str | int | float):
        raise OptionError(f"the attribute {name!r} must be a number or a string, not {value!r}")
    return value


def get_attribute(wv: KeyedVectors, key: Key, name: str) -> AttributeValue:
    if name == "count" and wv.counts is not None:
        return int(wv.counts[wv.get_index(key)])
    if name not in wv.attributes:
        raise UnknownWordError(
            f"these vectors have no {name!r}: use set_vecattr first. Only 'count' is set by "
            "training, by a model's file and by load_word2vec_format(fvocab=...)"
        )
    if key not in wv.key_to_index:
        raise make_unknown_key_error(wv, key)
    return wv.attributes[name].get(key, 0)


def set_attributes(wv: KeyedVectors, name: str, values: dict[Key, AttributeValue]) -> None:
    """Store checked `values` for keys of the vocabulary, creating the attribute if it is new."""
    if name != "count":
        wv.attributes.setdefault(name, {}).update(values)
        return
    if wv.counts is None:
        wv.counts = np.zeros(len(wv), np.int64)
    wv.counts[find_rows(wv, list(values))] = list(values.values())


def copy_attributes(source: KeyedVectors, target: KeyedVectors) -> None:
    """Copy the counts and other attributes of the keys that are in both vocabularies."""
    if shared_keys := [key for key in target if key in source.key_to_index]:
        if source.counts is not None:
            target.counts = np.append(source.counts, 0)[find_rows(source, target.index_to_key)]
        for name, values in source.attributes.items():
            target.attributes[name] = {key: values.get(key, 0) for key in shared_keys}


def add_vectors(
    wv: KeyedVectors,
    keys: list[Key],
    vectors: Array,
    extras: Mapping[str, Sequence[AttributeValue]],
    replace: bool,
    append_keys: Callable[[list[Key]], None],
) -> None:
    """Validate everything, then call `append_keys` with the new keys and write the rows."""
    has_only_strings = set(map(type, keys)) == {str}
    if not (has_only_strings or all(map(is_key, keys))):
        raise OptionError("keys must be strings or integers")
    columns = {name: [check_attribute(name, v) for v in values] for name, values in extras.items()}
    if any(len(values) != len(keys) for values in columns.values()):
        raise OptionError(f"each entry of extras needs {len(keys)} values, one for each key")
    if not keys:
        return
    if isinstance(vectors, list | tuple) and vectors and compat.is_array_api_obj(vectors[0]):
        vectors = find_device(*vectors).xp.stack(vectors)
    with suppress_overflow_warnings():
        vectors = (device := wv.device).put(vectors, wv.storage.dtype)
    check_shape(vectors, "the new vectors", (len(keys), wv.vector_size))
    if not is_all_finite(vectors):
        key = keys[int(np.isfinite(to_cpu(vectors)).all(axis=1).argmin())]
        raise ArrayError(
            f"the vector for {key!r} has NaN, infinity or a number too large for "
            f"{vectors.dtype}, so nothing was added: is it the mean of no words?"
        )
    if not has_only_strings:
        keys = [str(key) if isinstance(key, str) else int(key) for key in keys]
    index, source_rows = wv.key_to_index, dict(zip(keys, range(len(keys)), strict=True))
    if not replace and (len(source_rows) < len(keys) or not index.keys().isdisjoint(keys)):
        first_rows = dict(zip(keys[::-1], range(len(keys))[::-1], strict=True))
        source_rows = {key: first_rows[key] for key in source_rows if key not in index}
    if len(source_rows) < len(keys):
        vectors = take_rows(vectors, device.put(np.array([*source_rows.values()], np.int64)))
    old_count = len(wv)
    if new_keys := [*filterfalse(index.__contains__, source_rows)]:
        append_keys(new_keys)
    is_all_new = len(new_keys) == len(source_rows)
    rows = np.arange(old_count, len(wv)) if is_all_new else find_rows(wv, list(source_rows))
    wv.storage.write_rows(rows, vectors if is_all_new else device.xp.asarray(vectors, copy=True))
    for name, values in columns.items() if source_rows else ():
        set_attributes(wv, name, {key: values[row] for key, row in source_rows.items()})


def set_numpy_row(
    wv: KeyedVectors, key: object, vector: Array, append_keys: Callable[[list[Key]], None]
) -> bool:
    """A fast path of `add_vectors` for one valid NumPy vector. Returns whether it was usable."""
    storage = wv.storage
    if not (
        (type(key) is str or type(key) is int)
        and type(vector) is np.ndarray
        and storage.numpy_matrix is not None
        and vector.shape == storage.shape[1:]
        and vector.dtype.char in "fd"
        and storage.dtype.char in "fd"
        and float(np.vdot(vector, vector)) < MAX_SAFE_NORM**2  # false for NaN and infinity
    ):
        return False
    if key not in wv.key_to_index:
        append_keys([key])
    storage.numpy_matrix[wv.key_to_index[key]] = vector
    storage.clear_norms()
    return True


def normalize_in_place(wv: KeyedVectors) -> None:
    norms, vectors = wv.norms, wv.vectors
    if isinstance(vectors, np.ndarray) and are_safe_norms(norms):
        vectors[: len(wv)] /= norms[:, None]
        return
    for rows in split_range(len(wv), 2**14):
        normalized = normalize_rows(vectors[rows, :], norms[rows])
        vectors[rows, :] = wv.device.xp.astype(normalized, vectors.dtype)


def subtract_mean(wv: KeyedVectors) -> tuple[Array, NgramTable | None]:
    """Return copies of the matrix and the n-grams with the vocabulary's mean subtracted."""
    xp, (vectors, _) = wv.device.xp, wv.storage.get_vectors_and_norms(wv.index_to_key)  # no NaN
    dtype = xp.result_type(vectors.dtype, xp.float32)
    mean = xp.astype(xp.sum(vectors, axis=0, dtype=xp.float64) / max(1, len(wv)), dtype)
    if table := wv.ngrams:
        offset = -mean if table.offset is None else table.offset - mean
        table = dataclasses.replace(
            table, vectors=xp.asarray(table.vectors, copy=True), offset=offset
        )
    return xp.astype(vectors - mean, vectors.dtype, copy=False), table
