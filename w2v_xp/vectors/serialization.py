"""Converting between `KeyedVectors` and the plain data that `w2v_xp.io` reads and writes."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from w2v_xp.backend import CPU, Device, DeviceLike, resolve_device
from w2v_xp.errors import ArrayError, FormatError, OptionError
from w2v_xp.io.native.container import NativeFile
from w2v_xp.io.native.vectors import read_native
from w2v_xp.io.streams import File, get_file_name, is_path
from w2v_xp.io.vectors.data import ReadOptions, VectorData
from w2v_xp.system.files import get_file_id
from w2v_xp.vectors.storage import VectorStorage, build_key_index
from w2v_xp.vocabulary.keys import Key
from w2v_xp.vocabulary.lock_factors import check_lock_factors, expand_lock_factors

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

CAN_REPLACE_MAPPED_FILE = sys.platform != "win32"


def build_vectors[T: KeyedVectors](
    cls: type[T], data: VectorData, device: DeviceLike, name: str
) -> T:
    """Wrap the content of the file `name` in a `cls`."""
    wv, target, keys = cls(0, device="cpu"), resolve_device(device), data.index_to_key
    wv.index_to_key, wv.counts, wv.vectors_lockf = keys, data.counts, data.vectors_lockf
    try:
        wv.key_to_index = data.key_to_index or build_key_index(keys)
    except ArrayError:
        raise FormatError(f"{name} is corrupt (it has a duplicate key): copy it again") from None
    wv.storage = VectorStorage(target.put(data.vectors), fill_rows=data.fill_rows, is_private=True)
    wv.storage.mapped_file_id = data.mapped_file_id
    wv.ngrams = data.ngrams and data.ngrams.to(target)
    wv.reading, wv.attributes = data.reading, data.attributes
    return wv


def read_file(
    file: File, options: ReadOptions, device: DeviceLike = None
) -> tuple[VectorData, Device, str]:
    """Read any vector file, and return the last three arguments of `build_vectors`."""
    from w2v_xp.io.vector_reader import read_vectors  # pyarrow is slow to import

    target = resolve_device(CPU if options.mmap and device is None else device)
    if options.mmap and (target != CPU or options.words is not None or options.dtype is not None):
        raise OptionError("mmap cannot be combined with words, dtype or a GPU, which need a copy")
    data = read_vectors(file, options)
    data.mapped_file_id = get_file_id(file) if options.mmap and is_path(file) else None
    return data, target, get_file_name(file)


def read_native_vectors[T: KeyedVectors](cls: type[T], file: NativeFile, device: DeviceLike) -> T:
    """Read the vectors of an open native file, which may be a model's. It is left open."""
    return build_vectors(cls, read_native(file, ReadOptions()), device, file.name)


def release_mapping(wv: KeyedVectors, file: File) -> None:
    """Copy `wv` into memory if it maps `file` and that would prevent replacing the file."""
    if CAN_REPLACE_MAPPED_FILE or not is_path(file):
        return
    if wv.storage.mapped_file_id == get_file_id(file):
        wv.vectors = np.array(wv.vectors)
        wv.ngrams = wv.ngrams and replace(wv.ngrams, vectors=np.array(wv.ngrams.vectors))


def intersect_vectors(
    wv: KeyedVectors, file: File, lock_factor: float, options: ReadOptions
) -> None:
    """See `KeyedVectors.intersect_word2vec_format`."""
    from w2v_xp.io.vector_reader import read_vectors  # pyarrow is slow to import

    factor = check_lock_factors([lock_factor])
    # A text file represents an integer key by its digits.
    index: dict[Key, int] = {str(key): row for key, row in wv.key_to_index.items()}
    index |= wv.key_to_index
    data = read_vectors(file, replace(options, words=index.__contains__))
    if (size := data.vectors.shape[1]) != wv.vector_size:
        raise ArrayError(f"{get_file_name(file)} has vector_size {size}, not {wv.vector_size}")
    if rows := [index[key] for key in data.index_to_key]:
        wv[[wv.index_to_key[row] for row in rows]] = data.vectors
        wv.vectors_lockf = expand_lock_factors(wv.vectors_lockf, len(wv))
        wv.vectors_lockf[rows] = factor
