"""Reading vectors as text: a word and its numbers on each line."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.errors import FormatError
from w2v_xp.io.vectors.rows import BLOCK_BYTES, MAX_ROW_BYTES, RowCollector
from w2v_xp.system.threads import map_in_threads

SAMPLE_LINE_COUNT = 20


class ParsedBlock(NamedTuple):
    """The rows of a block, up to the first invalid one."""

    words: list[bytes]
    values: np.ndarray
    line_count: int  # of the block, or before the invalid row
    error: str | None


def is_number(field: bytes) -> bool:
    try:
        pc.cast(pa.scalar(field).cast(pa.string()), pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def count_trailing_numbers(line: bytes) -> int:
    """Count the numbers at the end of `line`. The first field is always the word."""
    return sum(1 for _ in takewhile(is_number, reversed(line.split()[1:])))


def get_first_lines(head: bytes, count: int = SAMPLE_LINE_COUNT) -> list[bytes]:
    """Return the first `count` non-blank lines."""
    lines = (line[0] for line in re.finditer(rb"[^\r\n]+", head))
    return list(islice(filter(bytes.strip, lines), count))


def read_text(start: bytes, stream: IO[bytes], rows: RowCollector, lines_before: int) -> None:
    """`start` is the part of the stream that was already read, without the header."""
    lines = get_first_lines(start)
    tabbed_count = sum(len(line.partition(b"\t")[2].split()) == rows.vector_size for line in lines)
    blocks = iter_line_blocks(start, stream, rows.name)
    read_blocks(blocks, rows, lines_before, tab_ends_word=2 * tabbed_count > len(lines))


def read_blocks(
    blocks: Iterable[bytes], rows: RowCollector, lines_before: int, tab_ends_word: bool
) -> None:
    is_float64 = rows.options.dtype and np.dtype(rows.options.dtype).itemsize > 4
    value_type = pa.float64() if is_float64 else pa.float32()
    for parsed in map_in_threads(
        lambda block: _parse_block(block, rows.vector_size, value_type, tab_ends_word), blocks
    ):
        rows.add_rows(parsed.words[: rows.rows_remaining], parsed.values[: rows.rows_remaining])
        lines_before += parsed.line_count
        if not rows.rows_remaining:
            return
        if parsed.error:
            count = (
                f" ({rows.row_count} of {rows.header_count} rows read)" if rows.header_count else ""
            )
            raise FormatError(
                f"{rows.name}, line {lines_before + 1}: {parsed.error}{count}: "
                "correct or remove that line, or download the file again"
            )


def iter_line_blocks(start: bytes, stream: IO[bytes], name: str) -> Iterator[bytes]:
    newline = b"\r" if b"\r" in start and b"\n" not in start else b"\n"
    remainder, head = b"", io.BytesIO(start)
    while next_block := head.read(BLOCK_BYTES) or stream.read(BLOCK_BYTES):
        block, ended, remainder = (remainder + next_block).rpartition(newline)
        if len(remainder) > MAX_ROW_BYTES:
            raise FormatError(
                f"{name} has a line of over {MAX_ROW_BYTES:,} bytes: is it a vector file?"
            )
        if ended:
            yield block if newline == b"\n" else block.replace(newline, b"\n")
    yield remainder.replace(newline, b"\n")


def _parse_block(
    block: bytes, size: int, value_type: pa.DataType, tab_ends_word: bool
) -> ParsedBlock:
    # Viewed as text without being decoded: only ASCII white space separates fields.
    text = pa.array([block], pa.binary()).view(pa.string())
    raw_lines = pc.split_pattern(text, "\n").flatten()
    lines = pc.ascii_trim_whitespace(raw_lines)
    nonblank = np.flatnonzero(pc.binary_length(lines).to_numpy())
    fields = pc.ascii_split_whitespace(lines)
    fields = fields.take(nonblank) if len(nonblank) < len(lines) else fields
    flat, offsets = fields.flatten(), fields.offsets.to_numpy()

    def get_line(row: int) -> bytes:
        return raw_lines.view(pa.binary())[int(nonblank[row])].as_py()

    first_fields = flat.take(offsets[:-1])
    is_irregular = np.diff(offsets) != size + 1
    if tab_ends_word:
        tabs = pc.find_substring(lines, "\t").to_numpy()[nonblank]
        is_irregular |= tabs > pc.binary_length(first_fields).to_numpy()
    words = first_fields.view(pa.binary()).to_pylist()
    valid_count = len(nonblank)
    for row in np.flatnonzero(is_irregular).tolist():
        if (word := _parse_irregular_word(get_line(row), size, tab_ends_word)) is None:
            valid_count = row
            break
        words[row] = word

    def parse_numbers(count: int) -> np.ndarray:
        cells = (offsets[1 : count + 1, None] - np.arange(size, 0, -1, dtype=np.int32)).ravel()
        return flat.take(cells).cast(value_type).to_numpy().reshape(count, size)

    try:
        values = parse_numbers(valid_count)
    except pa.ArrowInvalid:
        valid_count = next(
            row
            for row in range(valid_count)
            if count_trailing_numbers(b"_ " + get_line(row)) < size
        )
        values = parse_numbers(valid_count)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        valid_count = int(finite.argmin())
        return ParsedBlock(
            words[:valid_count], values[:valid_count], int(nonblank[valid_count]), "NaN or infinity"
        )
    if valid_count < len(nonblank):
        error = _describe_error(get_line(valid_count), size, tab_ends_word)
        return ParsedBlock(words[:valid_count], values, int(nonblank[valid_count]), error)
    return ParsedBlock(words, values, len(lines), None)


def _parse_irregular_word(line: bytes, size: int, tab_ends_word: bool) -> bytes | None:
    """Return a word that is empty or has spaces; None unless `size` numbers follow it."""
    fields = line.split()
    if len(fields) == size and line[:1].isspace():
        return line[: len(line) - len(line.lstrip()) - 1]
    before, tab, after = line.strip().partition(b"\t")
    if len(after.split()) == size:
        return before.rstrip()
    if len(fields) > size and not (tab and tab_ends_word) and _has_spaced_word(line, size):
        return line.strip().rsplit(None, size)[0]
    return None


def _has_spaced_word(line: bytes, size: int) -> bool:
    """Distinguish `new york 0.1 0.2` and `route 66 0.1 0.2` from a row with too many numbers."""
    *_, last_of_word = (fields := line.split())[:-size]
    are_integers = all(field.lstrip(b"-").isdigit() for field in fields[-size:])
    is_name = last_of_word.isdigit() and last_of_word != b"0" and not are_integers
    return is_name or not is_number(last_of_word)


def _describe_error(line: bytes, size: int, tab_ends_word: bool) -> str:
    if tab_ends_word and (after_tab := line.strip().partition(b"\t")[2]):
        line = b"word " + after_tab
    fields, number_count = line.split(), count_trailing_numbers(line)
    if number_count < min(size, len(fields) - 1):
        return f"{fields[-number_count - 1][:20].decode(errors='replace')!r} is not a number"
    return f"expected a word and {size} numbers, found {number_count}"
