"""The tensors that store vectors in the native format: writing, reading and validation."""

import numpy as np

from w2v_xp.backend import Array
from w2v_xp.backend.array_ops import is_all_finite
from w2v_xp.config import MAX_NGRAM_LENGTH
from w2v_xp.errors import FormatError, OptionError
from w2v_xp.io.native.container import NativeFile, build_matrix_tensors, encode_json, write_tensors
from w2v_xp.io.streams import File
from w2v_xp.io.vectors.data import Attributes, ReadOptions, VectorData, VectorFields
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.lock_factors import check_lock_factors, expand_lock_factors
from w2v_xp.vocabulary.subwords import NgramTable, TrainedRows


def build_vector_tensors(data: VectorFields, as_int8: bool = False) -> dict[str, Array | None]:
    """Return the tensors of a vectors file. A model file adds its own to these."""
    for key_type in set(map(type, data.index_to_key)):
        if not issubclass(key_type, str | int | float | np.integer):
            raise FormatError(f"cannot save a key of type {key_type.__name__}: use str or int")
    factors = check_lock_factors(data.vectors_lockf)
    keys = set(data.index_to_key if data.attributes else ())
    attributes = {
        name: [pair for pair in values.items() if pair[0] in keys]
        for name, values in data.attributes.items()
    }
    tensors = {
        "keys": encode_json(data.index_to_key),
        **build_matrix_tensors("vectors", data.vectors, as_int8),
        "counts": data.counts,
        "vectors_lockf": None if np.array_equal(factors, [1]) else factors,
        "reading": None if data.reading is None else encode_json(data.reading),
        "attributes": encode_json(attributes) if attributes else None,
    }
    if table := data.ngrams:
        tensors |= {
            "ngram_settings": np.array([table.min_n, table.max_n, table.bucket], np.int64),
            "ngram_buckets": np.asarray(table.buckets, np.int32),
            **build_matrix_tensors("ngram_vectors", table.vectors, as_int8),
            "ngram_offset": table.offset,
            "ngram_trained": table.trained and table.trained.compute_flags(table),
        }
    return tensors


def write_native(file: File, data: VectorFields, as_int8: bool = False) -> None:
    write_tensors(file, build_vector_tensors(data, as_int8), {})


def read_native(file: NativeFile, options: ReadOptions) -> VectorData:
    """Mapped vectors are not validated here: a query that reads NaN from them raises."""
    all_keys = _read_keys(file)
    keys, rows = options.select_rows(all_keys)
    needs_copy = options.words is not None or options.dtype is not None
    vectors = file.read_matrix("vectors", options.limit, options.mmap or needs_copy)
    vectors = vectors if options.words is None else vectors[rows]
    if not options.mmap and not is_all_finite(vectors):
        raise file.make_corrupt_error("tensor 'vectors' has NaN or infinity")
    vectors = options.cast_values(vectors, file.name)
    data = VectorData(keys, np.require(vectors, requirements="O") if needs_copy else vectors)
    if "counts" in file:
        counts = file.read_tensor("counts")
        if counts.shape != (len(all_keys),) or not ((counts >= 0) & (counts < 2**62)).all():
            raise file.make_corrupt_error("tensor 'counts' must have one count >= 0 per key")
        data.counts = counts[rows]
    if "vectors_lockf" in file and (keys or not all_keys):
        try:
            data.vectors_lockf = check_lock_factors(file.read_tensor("vectors_lockf"))
        except OptionError:
            raise file.make_corrupt_error("tensor 'vectors_lockf' must be >= 0") from None
        if len(keys) < len(all_keys):
            data.vectors_lockf = expand_lock_factors(data.vectors_lockf, len(all_keys))[rows]
    data.ngrams = _read_ngrams(file, options) if "ngram_vectors" in file else None
    data.reading = file.read_json("reading") if "reading" in file else None
    if not isinstance(data.reading, dict | None):
        raise file.make_corrupt_error("tensor 'reading' must be a JSON object")
    data.attributes = _read_attributes(file) if "attributes" in file else {}
    return data


def _read_keys(file: NativeFile) -> list[Key]:
    shape, keys = file.get_shape("vectors"), file.read_json("keys")
    if not isinstance(keys, list) or {list, dict} & set(map(type, keys)):
        raise file.make_corrupt_error("tensor 'keys' must be a list of strings and numbers")
    if len(shape) != 2 or shape[0] != len(keys):
        raise file.make_corrupt_error(f"it has {len(keys)} keys for vectors of shape {shape}")
    return keys


def _read_attributes(file: NativeFile) -> Attributes:
    stored = file.read_json("attributes")
    try:
        return {name: dict(pairs) for name, pairs in stored.items()}
    except (AttributeError, TypeError, ValueError):
        raise file.make_corrupt_error("tensor 'attributes' must list key-value pairs") from None


def _read_ngrams(file: NativeFile, options: ReadOptions) -> NgramTable:
    settings, buckets = file.read_tensor("ngram_settings"), file.read_tensor("ngram_buckets")
    if settings.shape != (3,) or settings.dtype.kind != "i" or (settings < 0).any():
        raise file.make_corrupt_error("tensor 'ngram_settings' must be three integers >= 0")
    min_n, max_n, bucket = settings.tolist()
    if max_n > MAX_NGRAM_LENGTH or max(min_n, bucket) >= 2**31:
        raise file.make_corrupt_error("tensor 'ngram_settings' is out of range")
    is_index = buckets.ndim == 1 and buckets.dtype.kind == "i"
    if not is_index or (np.diff(buckets, prepend=-1, append=bucket) <= 0).any():
        raise file.make_corrupt_error("tensor 'ngram_buckets' is unsorted or out of range")
    size = file.get_shape("vectors")[1]
    vectors = file.read_checked("ngram_vectors", "f", len(buckets), size, mapped=options.mmap)
    table = NgramTable(min_n, max_n, bucket, buckets, options.cast_values(vectors, file.name))
    if "ngram_offset" in file:
        table.offset = file.read_checked("ngram_offset", "f", size)
    if "ngram_trained" in file:
        table.trained = TrainedRows(file.read_checked("ngram_trained", "b", len(buckets)))
    return table
