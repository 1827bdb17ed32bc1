"""Splitting UTF-8 text into tokens.

The text is first cut after each ASCII delimiter, which needs neither a copy nor the GIL. Decoding,
lower-casing and tokenizing are then applied only to the distinct fragments.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.readers.keys import PACKED_TYPE, pack_keys
from w2v_xp.corpus.readers.token_chunks import TokenChunk, to_lowercase

BYTE_ORDER_MARK = "\ufeff"  # also occurs where files were concatenated


def split_text(
    text: bytes, tokenize: Callable[[str], list[str]] | None = None, lowercase: bool = False
) -> TokenChunk:
    """Split lines as `str.split` does. The last line may continue in the next chunk.

    `tokenize` further splits each distinct result.

    Raises:
        UnicodeDecodeError: If `text` is not UTF-8.
    """
    encoded = _cut_after_delimiters(text).dictionary_encode()
    codes, fragments = encoded.indices, _decode_fragments(encoded.dictionary, lowercase)
    ends_line = pc.or_(pc.ends_with(fragments, "\n"), pc.ends_with(fragments, "\r"))
    line_ends = np.flatnonzero(ends_line.to_numpy(False).take(codes.to_numpy())) + 1

    token_lists = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(fragments))
    tokens, offsets = token_lists.flatten().dictionary_encode(), token_lists.offsets
    if tokenize:
        parts = pa.array(map(tokenize, tokens.dictionary.to_pylist()), pa.list_(pa.large_string()))
        parts = parts.take(tokens.indices)
        tokens, offsets = parts.flatten().dictionary_encode(), parts.offsets.take(offsets)
    if tokenize or len(tokens) > len(fragments):
        expanded = pa.ListArray.from_arrays(offsets, tokens.indices).take(codes)
        codes, line_ends = expanded.flatten(), expanded.offsets.to_numpy()[line_ends]
    else:
        codes = tokens.indices.take(codes)
    return TokenChunk(pack_keys(tokens.dictionary), np.insert(codes.to_numpy(), line_ends, BREAK))


def _cut_after_delimiters(text: bytes) -> pa.Array:
    """Return views of `text`. Each ends with a delimiter, except the last, which may be empty."""
    data, is_start = np.frombuffer(text, np.uint8), np.ones(len(text) + 2, bool)
    is_delimiter = np.equal(data, ord(" "), out=is_start[1:-1])
    for delimiter in b"\n\r\t":
        is_delimiter |= data == delimiter
    offsets = np.flatnonzero(is_start).astype(np.int64, copy=False)
    offsets[-1] = len(text)
    return pa.Array.from_buffers(
        PACKED_TYPE, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    )


def _decode_fragments(fragments: pa.Array, lowercase: bool) -> pa.Array:
    """Decode all fragments with one call. Their delimiters keep them separable."""
    _, offsets, data = fragments.buffers()
    text = str(data[: np.frombuffer(offsets, np.int64)[len(fragments)]], "utf-8")
    text = text.replace(BYTE_ORDER_MARK, "")
    text = to_lowercase(text) if lowercase else text
    return _cut_after_delimiters(text.encode()).view(pa.large_string())
