"""Converting the local codes of token chunks to ids that are valid for the whole corpus."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.ids import BREAK, DROPPED, IdBlock
from w2v_xp.corpus.readers.keys import pack_keys, unpack_keys
from w2v_xp.corpus.readers.text import MAX_TOKEN_CHARACTERS, check_token_length
from w2v_xp.corpus.readers.token_chunks import TokenChunk
from w2v_xp.errors import CorpusError
from w2v_xp.system.threads import map_in_background, map_in_threads
from w2v_xp.vocabulary.keys import Vocabulary

MAX_DISTINCT_TOKENS = 100_000_000
MAX_PENDING_TOKENS_PER_KEY = 16  # bounds a batch's memory by the number of indexed keys
PARTITION_COUNT = 16
MIN_PARALLEL_KEYS = 2**14  # a smaller batch does not repay starting threads


class _Partition(NamedTuple):
    """The keys that have one value of `_hash_keys`, and their ids."""

    keys: pa.Array
    ids: np.ndarray


class _Lookup(NamedTuple):
    """The keys of a batch that belong to one partition."""

    partition_keys: pa.Array  # including the new ones, at the end
    batch_indices: np.ndarray
    codes: np.ndarray  # for each of `batch_indices`, an index into `partition_keys`
    first_indices: np.ndarray  # in the batch, of each new key


class TokenIndex:
    """Assigns ids to tokens in order of first occurrence, and counts them.

    Arrow keeps no hash table between calls, so the indexed keys are hashed again with each batch
    of chunks. Batches grow with the index, which keeps the total work linear. The keys are
    partitioned, so that threads can hash them concurrently.
    """

    def __init__(self) -> None:
        no_token = _Partition(pack_keys([""]), np.array([DROPPED], np.int32))
        self._partitions = [no_token] * PARTITION_COUNT
        self._key_count = 0
        self._counts = np.zeros(0, np.int64)

    def get_vocabulary(self) -> Vocabulary:
        """Return every token so far, with its count."""
        keys = pa.concat_arrays([partition.keys[1:] for partition in self._partitions])
        ids = np.concatenate([partition.ids[1:] for partition in self._partitions])
        return Vocabulary(unpack_keys(keys.take(np.argsort(ids, kind="stable"))), self._counts)

    def encode_chunks(
        self, chunks: Iterable[TokenChunk], workers: int | None = 1
    ) -> Iterator[IdBlock]:
        """Yield each chunk as ids."""
        batches = map_in_background(
            lambda batch: self._index_batch(batch, workers), self._batch_chunks(chunks), workers
        )
        tasks = itertools.chain.from_iterable(batches)
        for block, key_ids, key_counts in map_in_threads(_translate_codes, tasks, workers):
            if (new_key_count := self._key_count - len(self._counts)) > 0:
                self._counts = np.append(self._counts, np.zeros(new_key_count, np.int64))
            np.add.at(self._counts, key_ids, key_counts)
            yield block

    def _batch_chunks(self, chunks: Iterable[TokenChunk]) -> Iterator[list[TokenChunk]]:
        batch, size = [], 0
        for chunk in chunks:
            batch.append(chunk)
            size += max(len(chunk.keys), len(chunk.codes) // MAX_PENDING_TOKENS_PER_KEY)
            if size > self._key_count:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _index_batch(
        self, batch: list[TokenChunk], workers: int | None
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Add the batch's new keys. Returns each chunk's codes, and the ids of its keys."""
        keys = pa.concat_arrays([chunk.keys for chunk in batch])
        workers = workers if len(keys) >= MIN_PARALLEL_KEYS else 1
        hashes = np.concatenate(list(map_in_threads(_hash_keys, (c.keys for c in batch), workers)))

        def find_keys(index: int) -> _Lookup:
            return _find_keys(self._partitions[index], keys, np.flatnonzero(hashes == index))

        lookups = list(map_in_threads(find_keys, range(PARTITION_COUNT), workers))
        first_indices = np.sort(np.concatenate([lookup.first_indices for lookup in lookups]))
        _check_new_keys(keys.take(first_indices), self._key_count)
        key_ids = np.empty(len(keys), np.int32)

        def assign_ids(index: int) -> _Partition:
            lookup = lookups[index]
            new_ids = self._key_count + np.searchsorted(first_indices, lookup.first_indices)
            ids = np.append(self._partitions[index].ids, new_ids.astype(np.int32))
            key_ids[lookup.batch_indices] = ids.take(lookup.codes)
            return _Partition(lookup.partition_keys, ids)

        self._partitions = list(map_in_threads(assign_ids, range(PARTITION_COUNT), workers))
        self._key_count += len(first_indices)
        chunk_ids = np.split(
            key_ids, np.cumsum([len(chunk.keys) for chunk in batch[:-1]], dtype=int)
        )
        return [(chunk.codes, ids) for chunk, ids in zip(batch, chunk_ids, strict=True)]


def _hash_keys(keys: pa.Array) -> np.ndarray:
    """Return each key's partition, from its length and two of its bytes."""
    _, offsets, data = keys.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(keys) + 1, 8 * keys.offset)
    data = np.append(np.frombuffer(data, np.uint8), np.uint8(0))  # an empty key may index it
    starts, stops = offsets[:-1], offsets[1:]
    lengths = (stops - starts).astype(np.uint8)
    return (data[stops - 1] + 3 * data[(starts + stops) // 2] + 5 * lengths) % PARTITION_COUNT


def _find_keys(partition: _Partition, keys: pa.Array, batch_indices: np.ndarray) -> _Lookup:
    old_count = len(partition.keys)
    encoded = pa.concat_arrays([partition.keys, keys.take(batch_indices)]).dictionary_encode()
    codes = encoded.indices.to_numpy()
    # Codes follow the order of first occurrence, so a new key exceeds all earlier codes.
    is_new = np.diff(np.maximum.accumulate(codes[old_count - 1 :])) > 0
    return _Lookup(encoded.dictionary, batch_indices, codes[old_count:], batch_indices[is_new])


def _check_new_keys(keys: pa.Array, old_count: int) -> None:
    if old_count + len(keys) > MAX_DISTINCT_TOKENS:
        raise CorpusError(
            f"over {MAX_DISTINCT_TOKENS:,} distinct tokens: remove ids, hashes and URLs, "
            "or use --lowercase and --tokenizer words"
        )
    for key in unpack_keys(keys.filter(pc.greater(pc.binary_length(keys), MAX_TOKEN_CHARACTERS))):
        check_token_length(str(key))


def _translate_codes(task: tuple[np.ndarray, np.ndarray]) -> tuple[IdBlock, np.ndarray, np.ndarray]:
    """Return a chunk's ids, the ids of its keys, and the number of occurrences of each key."""
    codes, key_ids = task
    indices = np.subtract(codes, BREAK, dtype=np.intp)  # index 0 is BREAK
    counts, is_token = np.bincount(indices, minlength=len(key_ids) + 1)[1:], key_ids != DROPPED
    block = IdBlock.from_ids(np.append(np.int32(BREAK), key_ids).take(indices))
    return block, key_ids[is_token], counts[is_token]
