"""Reading word2vec binary: a word, a space, little-endian float32s, and perhaps a newline."""

import re
from typing import IO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from w2v_xp.backend.array_ops import is_all_finite, suppress_overflow_warnings
from w2v_xp.errors import FormatError
from w2v_xp.io.vectors.rows import BLOCK_BYTES, MAX_ROW_BYTES, RowCollector

MAX_WORD_BYTES = 256  # how far past its first space a word is searched
SPACED_TEXT = re.compile(rb"[^\x00-\x08\x0a-\x1f]* ")


def read_binary(start: bytes, stream: IO[bytes], rows: RowCollector) -> None:
    """`start` is the part of the stream that was already read, without the header."""
    width = 4 * rows.vector_size
    row = re.compile(rb"([^ ]*+ ).{%d}|.+" % width, re.DOTALL)  # or else an incomplete last row
    remainder, next_block = b"", start + stream.read(BLOCK_BYTES)
    while next_block and rows.rows_remaining:
        block = remainder + next_block
        words = [word for word in row.findall(block) if word][: rows.rows_remaining]
        ends = np.cumsum(np.fromiter(map(len, words), np.int64, len(words)) + width)
        next_block = stream.read(BLOCK_BYTES)
        if words:
            starts = sliding_window_view(np.frombuffer(block, np.uint8), width)
            values = starts[ends - width].view("<f4")
            words = [word[:-1].lstrip(b"\r\n") for word in words]
            _check_spaces(values, words, ends, (block, next_block), rows)
            _check_finite(values, words, rows)
            rows.add_rows(words, values)
        remainder = block[ends[-1] if words else 0 :]
        if len(remainder) > MAX_ROW_BYTES and rows.rows_remaining:
            break
    if (
        rows.rows_remaining
        and remainder.strip()
        and (next_block or rows.row_count == rows.header_count)
    ):
        raise FormatError(
            f"{rows.name}: what follows row {rows.row_count} is not a word and "
            f"{rows.vector_size} float32 values: the header is wrong or the file is corrupt"
        )


def _check_spaces(
    values: np.ndarray,
    words: list[bytes],
    ends: np.ndarray,
    data: tuple[bytes, bytes],
    rows: RowCollector,
) -> None:
    """Reject a word such as `red fox`, which gensim writes although a space ends a word.

    The rest of the word is then parsed as values, which shifts the row into the next word. A row is
    rejected if it starts with text and a space, and only the values after that space are plausible.
    """
    (block, next_block), width = data, 4 * rows.vector_size
    is_complete = bool(next_block) or not block[ends[-1] :].strip()
    after = np.frombuffer(block, np.uint8)[ends[ends < len(block)]]
    if is_complete and len(after) and (after == ord("\n")).all() and b"\n" not in b"".join(words):
        return  # every row ends at a newline
    start = values.view(np.uint8)[:, :32]
    stops = start[np.arange(len(start)), ((start < 9) | (start == ord(" "))).argmax(axis=1)]
    suspects = np.flatnonzero(stops >= 9)  # no control byte comes before the first space
    is_implausible = ~_are_plausible(values[suspects])
    if rows.vector_size < 16:  # so few shifted values can all be plausible by chance
        next_words = [*words[1:], b""]
        is_implausible |= np.array([not _is_text(next_words[row], rows) for row in suspects], bool)
    for row in suspects[is_implausible].tolist():
        length = width + MAX_WORD_BYTES
        tail = (block[ends[row] - width : ends[row] + MAX_WORD_BYTES] + next_block[:length])[
            :length
        ]
        text = SPACED_TEXT.match(tail, 0, min(MAX_WORD_BYTES, len(tail) - width))
        for space in re.finditer(b" ", text[0] if text else b""):
            shifted = np.frombuffer(tail, "<f4", rows.vector_size, space.end())
            if _is_text(tail[: space.start()], rows) and _are_plausible(shifted):
                word = (words[row] + b" " + tail[: space.start()]).decode(errors="replace")
                raise FormatError(
                    f"{rows.name}, row {rows.row_count + row + 1}: the word {word!r} has a space, "
                    "which word2vec binary cannot hold: export the vectors again as text, or "
                    "with '_' for each space"
                )


def _are_plausible(values: np.ndarray) -> np.ndarray:
    """For each row, whether training could have produced it. Shifted bytes have any exponent."""
    with suppress_overflow_warnings():
        magnitudes = np.abs(values)
        return np.asarray(
            (((magnitudes > 1e-12) & (magnitudes < 1e6)) | (magnitudes == 0)).all(axis=-1)
        )


def _is_text(raw: bytes, rows: RowCollector) -> bool:
    return not re.search("[\x00-\x08\x0a-\x1f\ufffd]", raw.decode(rows.options.encoding, "replace"))


def _check_finite(values: np.ndarray, words: list[bytes], rows: RowCollector) -> None:
    if not is_all_finite(values):
        bad_row = int(np.isfinite(values).all(axis=1).argmin())
        word = words[bad_row][:40].decode(errors="replace")
        raise FormatError(
            f"{rows.name}, row {rows.row_count + bad_row + 1} ({word!r}):"
            " NaN or infinity: the file is corrupt, or its training diverged"
        )
