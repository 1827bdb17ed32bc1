"""Reading the keys, counts and vectors of a model or a `KeyedVectors` that gensim saved."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple, cast

import numpy as np

from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings
from w2v_xp.config import MAX_NGRAM_LENGTH
from w2v_xp.errors import warn_caller
from w2v_xp.io.gensim.archive import ObjectRepr, PickledObject, PickleFile, iterate_items, to_list
from w2v_xp.io.gensim.safe_pickle import Node, to_array
from w2v_xp.io.streams import File
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.ngrams import BLOCK_WORDS
from w2v_xp.vocabulary.subwords import NgramTable, TrainedRows

LEGACY_HASH = "has FastText n-grams of gensim 3.6 or older, whose hash differs from fastText's"
MIN_CONCURRENT_KEYS = 2**15
READ_START_TIMEOUT_PER_KEY = 1e-8  # seconds; a few percent of the time to index a key


class SavedVectors(NamedTuple):
    keys: list[Key]
    vectors: np.ndarray
    counts: np.ndarray | None
    ngrams: NgramTable | None


def read_vectors(
    source: File, mapped: bool = False, head: bytes = b"", index: dict[Key, int] | None = None
) -> SavedVectors:
    """Read saved vectors, or those of a saved model. See `PickleFile` for the first arguments.

    If the file is large, the empty dict `index` receives each key's row while the matrix is read.
    """
    file = PickleFile(source, mapped, head)
    with file.wrap_errors():
        wv = get_wv(file.get_root("a model or vectors", "wv", "index_to_key"))
        if uses_legacy_hash(wv):
            warn_caller(f"{file.name} {LEGACY_HASH}, so only in-vocabulary words have vectors")
        return convert_vectors(wv, index)


def get_wv(root: PickledObject) -> PickledObject:
    """Before gensim 0.13.4, the vectors are attributes of the model itself."""
    return root.get_child("wv") if "wv" in root else root


def uses_legacy_hash(wv: PickledObject) -> bool:
    return "vectors_ngrams" in wv and not wv.get_scalar("compatible_hash")


def convert_vectors(wv: PickledObject, index: dict[Key, int] | None = None) -> SavedVectors:
    keys = _read_keys(wv)
    has_ngrams = "vectors_ngrams" in wv and not uses_legacy_hash(wv)
    ngrams = _read_ngrams(wv, keys) if has_ngrams else None
    # gensim 4 saves only the components of a FastText word's vector.
    if ngrams and "vectors" not in wv:
        vectors = _compose(wv, keys, ngrams)
    elif index is not None and len(keys) >= MIN_CONCURRENT_KEYS:
        vectors = _read_matrix_and_index(wv, keys, index)
    else:
        vectors = wv.read_matrix("vectors")
    if len(vectors) < len(keys) or (ngrams and ngrams.vectors.shape[1] != vectors.shape[1]):
        raise ValueError(f"it has {len(keys)} keys, and vectors of shape {vectors.shape}")
    vectors = vectors[: len(keys)] if len(keys) < len(vectors) else vectors
    return SavedVectors(keys, vectors, _read_counts(wv, len(keys)), ngrams)


def _read_matrix_and_index(wv: PickledObject, keys: list[Key], index: dict[Key, int]) -> np.ndarray:
    """Read the matrix and fill `index` concurrently, since they take about equally long."""
    with ThreadPoolExecutor(1) as pool:
        matrix = pool.submit(wv.read_matrix, "vectors")
        # `update` keeps the GIL throughout, so the thread must first reach its one long copy.
        wait([matrix], READ_START_TIMEOUT_PER_KEY * len(keys))
        index.update(zip(keys, range(len(keys)), strict=True))
        return matrix.result()


def pad_rows(array: np.ndarray, row_count: int, value: int = 0) -> np.ndarray:
    """Add rows for the keys that `add_vectors` appended, since gensim extends only `vectors`."""
    if len(array) >= row_count:
        return array
    padding = np.full((row_count - len(array), *array.shape[1:]), value, array.dtype)
    return np.concatenate([array, padding])


def _read_keys(wv: PickledObject) -> list[Key]:
    values = to_list(wv.get("index_to_key"))
    while values and values[-1] is None:  # preallocated rows
        values.pop()
    index = wv.get("key_to_index", wv.get("vocab"))
    is_unique = isinstance(index, Node) and len(index.items) == 2 * len(values)
    if is_unique and set(map(type, values)) <= {str}:
        return cast(list[Key], values)
    scalars = [*map(wv.file.to_scalar, values)]
    # Floats that equal integers are found under those. Of two equal keys, gensim finds the last.
    keys = [int(key) if isinstance(key, float) and key.is_integer() else key for key in scalars]
    rows: dict[object, int] = {
        key: row
        for row, key in enumerate(keys)
        if isinstance(key, str | int) and not isinstance(key, ObjectRepr)
    }
    renamed_rows = [row for row, key in enumerate(keys) if rows.get(key) != row]
    for row in renamed_rows:
        keys[row] = str(keys[row])
        while rows.setdefault(keys[row], row) != row:
            keys[row] = f"{keys[row]}#{row}"
    if renamed_rows:
        warn_caller(
            f"{wv.file.name}: {len(renamed_rows)} keys are duplicates, or neither strings nor "
            f"integers, and became unique strings such as {keys[renamed_rows[0]]!r:.60}"
        )
    return cast(list[Key], keys)


def _get_column(wv: PickledObject, name: str) -> object:
    """gensim 4 stores an array for each attribute of the words."""
    return next((array for key, array in iterate_items(wv.get("expandos")) if key == name), None)


def get_word_attributes(wv: PickledObject, name: str) -> list[object]:
    """Return each word's unconverted attribute `name`, in the order of the keys."""
    if "expandos" in wv:
        return to_list(_get_column(wv, name))
    values, names = {}, {}  # `names` is by id, since the words share their attributes' names
    for _, word in iterate_items(wv.get("vocab")):  # older versions store an object for each word
        items = getattr(getattr(word, "state", None), "items", [])[:16]
        attributes = {}
        for key, value in zip(items[::2], items[1::2], strict=False):
            if id(key) not in names:
                names[id(key)] = wv.file.to_scalar(key)
            attributes[names[id(key)]] = value
        values[wv.file.to_scalar(attributes.get("index"))] = attributes.get(name)
    return [*map(values.get, range(len(to_list(wv.get("index_to_key")))))]


def _read_counts(wv: PickledObject, key_count: int) -> np.ndarray | None:
    if "expandos" not in wv:
        values = [*map(wv.file.to_scalar, get_word_attributes(wv, "count"))]
        if not any(values):
            return None
        counts = np.array([value or 0 for value in values], float)
    elif (column := _get_column(wv, "count")) is not None:
        counts = np.atleast_1d(to_array(column))
    else:
        return None
    if counts.ndim != 1 or counts.dtype.kind not in "iuf":
        raise ValueError("counts must be one number for each key")
    counts = counts[:key_count]
    if not ((counts >= 0) & (counts < 2**62 / max(1, key_count))).all():
        raise ValueError("its counts are out of range")
    return pad_rows(counts.astype(np.int64), key_count)


def _read_ngrams(wv: PickledObject, keys: list[Key]) -> NgramTable:
    matrix = wv.read_matrix("vectors_ngrams")
    min_n, max_n, bucket = map(wv.get_scalar, ("min_n", "max_n", "bucket"))
    if not (type(min_n) is int and type(max_n) is int and bucket == len(matrix)):
        raise ValueError("min_n and max_n must be integers, and bucket the number of n-gram rows")
    if min(min_n, max_n) < 0 or max(min_n, max_n) > MAX_NGRAM_LENGTH:
        raise ValueError("min_n or max_n is out of range")
    buckets = np.arange(len(matrix), dtype=np.int32)
    trained = TrainedRows(np.zeros(len(matrix), bool), tuple(keys))
    return NgramTable(min_n, max_n, len(matrix), buckets, matrix, None, trained)


def _compose(wv: PickledObject, keys: list[Key], ngrams: NgramTable) -> np.ndarray:
    """Return the mean of each word's row and its n-grams' rows."""
    vectors = wv.read_matrix("vectors_vocab")
    if len(vectors) < len(keys):
        warn_caller(
            f"{wv.file.name}: gensim did not save the vectors of the last "
            f"{len(keys) - len(vectors)} keys, so they are computed from n-grams"
        )
        vectors = pad_rows(vectors, len(keys))
    with suppress_overflow_warnings():
        for start in range(0, len(keys), BLOCK_WORDS):
            sums, sizes = ngrams.sum_ngrams(keys[start : start + BLOCK_WORDS])
            rows = vectors[start : start + len(sizes)]
            rows[...] = (rows + sums) / (sizes[:, None] + 1).astype(sums.dtype)
    if not is_all_finite(vectors):
        raise ValueError("its vectors contain NaN or infinity")
    return vectors
