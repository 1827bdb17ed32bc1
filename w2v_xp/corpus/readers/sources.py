"""Converts every supported type of corpus to a stream of token chunks."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import array_api_compat as compat
import numpy as np
import pyarrow as pa

from w2v_xp.backend import Array, to_cpu
from w2v_xp.corpus.readers import token_chunks
from w2v_xp.corpus.readers.preprocessing import PreprocessingConfig, make_text_config
from w2v_xp.corpus.readers.sharding import get_row_shard
from w2v_xp.corpus.readers.text import TextCorpus
from w2v_xp.corpus.readers.token_chunks import TokenChunk
from w2v_xp.errors import CorpusError
from w2v_xp.system.files import PathLike
from w2v_xp.system.threads import map_in_threads

CHUNK_TOKENS = 2**20
PADDING = -1  # at either end of an array's row


@runtime_checkable
class ChunkSource(Protocol):
    """A corpus that splits itself into token chunks, as `TextCorpus` does."""

    def iterate_chunks(self, workers: int | None, shard: tuple[int, int]) -> Iterator[TokenChunk]:
        """Yield shard `shard[0]` of `shard[1]` as chunks, using `workers` threads."""

    def get_signature(self) -> object:
        """Return a value that is equal for corpora with equal content; None if unknown."""

    def is_stream(self) -> bool:
        """Return whether it is a pipe or standard input, which can be read only once."""


# An iterable yields sentences: lists of tokens, an array's rows or a column's cells.
type Source = ChunkSource | Iterable[Any]


def to_source(corpus: PathLike | Source) -> Source:
    """Return `corpus`, or a `TextCorpus` if it is the path of a text file or a directory."""
    return TextCorpus(corpus) if isinstance(corpus, str | os.PathLike) else corpus


def get_source_signature(source: object) -> object:
    """See `ChunkSource.get_signature`."""
    return source.get_signature() if isinstance(source, ChunkSource) else None


def is_stream(source: object) -> bool:
    """See `ChunkSource.is_stream`."""
    return isinstance(source, ChunkSource) and source.is_stream()


@runtime_checkable
class _PreprocessedCorpus(Protocol):
    """A corpus that knows its own preprocessing config."""

    reading: PreprocessingConfig | None


def get_preprocessing_config(source: object) -> PreprocessingConfig | None:
    """Return the lower-casing, tokenizer and phrases that `source` applies; None if none."""
    if isinstance(source, TextCorpus):
        config = make_text_config(source.lowercase, source.tokenizer)
        return None if config == make_text_config() else config
    return source.reading if isinstance(source, _PreprocessedCorpus) else None


def iterate_source_chunks(
    source: Source, workers: int | None, shard: tuple[int, int]
) -> Iterator[TokenChunk]:
    """Yield shard `shard[0]` of `shard[1]` of `source` as chunks."""
    if isinstance(source, ChunkSource):
        return source.iterate_chunks(workers, shard)
    return _iterate_container_chunks(source, workers, shard)


def _iterate_container_chunks(
    source: Any, workers: int | None, shard: tuple[int, int]
) -> Iterator[TokenChunk]:
    """Other libraries' containers are detected by their attributes, to avoid importing them."""
    if hasattr(source, "is_multigraph"):
        raise CorpusError("a NetworkX graph is not a corpus: pass RandomWalks(graph)")
    if isinstance(source, Mapping | pa.Table) or hasattr(source, "columns"):
        raise CorpusError(f"pass the column of token lists, not the whole {type(source).__name__}")
    if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
        raise CorpusError(
            f"a corpus must be a path or lists of tokens, not {type(source).__name__}"
        )
    if hasattr(source, "iloc"):  # a pandas column
        arrow_backed = hasattr(source.dtype, "pyarrow_dtype")
        source = pa.array(source) if arrow_backed else source.to_numpy()
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return map_in_threads(
            token_chunks.encode_lists, _batch_arrow_column(get_row_shard(source, *shard)), workers
        )
    if compat.is_array_api_obj(source) and source.ndim == 2:
        return map_in_threads(
            _encode_array_rows, _batch_array_rows(get_row_shard(source, *shard)), workers
        )
    sentences = iter(get_row_shard(source, *shard))
    batches = iter(lambda: token_chunks.flatten_sentences(sentences, CHUNK_TOKENS), ([], []))
    return map_in_threads(token_chunks.encode_tokens, batches, workers)


def _batch_arrow_column(column: pa.Array | pa.ChunkedArray) -> Iterator[pa.Array]:
    if not token_chunks.is_list_type(column.type):
        raise CorpusError(f"the column contains {column.type}, not lists of tokens: split it first")
    for chunk in getattr(column, "chunks", [column]):
        rows = max(1, CHUNK_TOKENS * len(chunk) // max(1, len(chunk.flatten())))
        yield from (chunk.slice(start, rows) for start in range(0, len(chunk), rows))


def _batch_array_rows(array: Array) -> Iterator[np.ndarray]:
    rows = max(1, CHUNK_TOKENS // max(1, array.shape[1]))
    return (to_cpu(array[start : start + rows]) for start in range(0, array.shape[0], rows))


def _encode_array_rows(array: np.ndarray) -> TokenChunk:
    if array.dtype.kind not in "iu" or not array.size:
        return token_chunks.encode_tokens(token_chunks.flatten_sentences(array))
    if array.dtype.kind == "u" or not (array[:, [0, -1]] == PADDING).any():
        return token_chunks.encode_lists(
            pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
        )
    after_start, before_end = (
        np.logical_or.accumulate(w != PADDING, 1) for w in (array, array[:, ::-1])
    )
    is_token = after_start & before_end[:, ::-1]
    offsets = np.append(0, is_token.sum(axis=1).cumsum())
    return token_chunks.encode_lists(pa.LargeListArray.from_arrays(offsets, array[is_token]))
