"""A table's column, or strings in memory, as blocks of text or of token lists."""

import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, starmap, tee
from operator import attrgetter
from typing import cast

import pyarrow as pa

from w2v_xp.corpus.readers.list_literals import is_list_literal, parse_list
from w2v_xp.corpus.readers.preprocessing import is_missing, iterate_values
from w2v_xp.corpus.readers.token_chunks import is_list_type
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.tables.frames import DataFrame, is_data_frame
from w2v_xp.io.tables.reader import read_cells, read_table, to_list
from w2v_xp.vocabulary.keys import Key

type Sentence = str | list[Key]
type Block = str | list[list[Key]] | pa.Array  # lines of text, or token lists

BLOCK_SIZE = 2**20  # characters, tokens or bytes
SAMPLE_CELLS = 20  # that decide whether a column contains texts or token lists
# Attributes that identify a column of pandas, Arrow, Polars or Hugging Face.
COLUMN_ATTRIBUTES = ("iloc", "to_pylist", "to_arrow", "column_name")


class FrameColumn:
    """One column of a data frame, which can be iterated repeatedly."""

    def __init__(self, frame: DataFrame, column: str) -> None:
        self._frame, self._column = frame, column

    def __iter__(self) -> Iterator[str | None]:
        return cast(Iterator[str | None], read_cells(self._frame, self._column))

    def __len__(self) -> int:
        return len(self._frame)


def find_texts(source: object, column: str | None) -> Iterable[str | None] | None:
    """The texts of a data frame or of a column in memory; None if `source` names files."""
    if isinstance(source, Mapping):
        raise OptionError(
            f"expected paths, a data frame or a column, got a {type(source).__name__}: "
            f"pass one of its entries {reprlib.repr(list(source))}"
        )
    if is_data_frame(source):
        if column is None:
            raise OptionError("specify the data frame's column of texts with column=")
        return FrameColumn(source, column)
    if not any(hasattr(source, name) for name in COLUMN_ATTRIBUTES) or all(
        isinstance(value, str | os.PathLike) and os.path.isfile(os.path.expanduser(value))
        for value in iterate_values(source)
    ):
        return None
    if column is not None:
        raise OptionError("column= selects from files or a data frame, but got a column of texts")
    return cast(Iterable[str | None], source)


def read_column_blocks(path: str, column: str, encoding: str) -> Iterator[Block]:
    """The non-empty cells of `column`, in blocks of about `BLOCK_SIZE`."""
    columns = (b.columns[0] for b in read_table(path, [column], encoding=encoding, verbatim=True))
    first = next(columns, [])
    batches = chain([first], columns)
    if isinstance(first, pa.Array) and is_list_type(first.type):
        return map(pa.concat_arrays, _batch_by_size(batches, attrgetter("nbytes")))
    cells = _parse_sentences(path, column, chain.from_iterable(map(to_list, batches)))
    return (
        group if isinstance(group[0], list) else "\n".join([*cast(list[str], group), ""])
        for group in _batch_by_size(filter(None, cells), len)
    )


def read_sentence_cells(path: str, column: str, encoding: str) -> Iterator[Sentence | None]:
    """A text for every row, or else a token list for every row. An empty cell gives None."""
    return _parse_sentences(path, column, read_cells(path, column, encoding=encoding))


def batch_texts(texts: Iterable[str | None]) -> Iterator[str]:
    """Strings in memory, one a line, in blocks of about `BLOCK_SIZE`."""

    def check_text(row: int, text: object) -> str:
        if isinstance(text, str):
            return text if text.isascii() else text.encode(errors="ignore").decode()
        if is_missing(text):
            return ""
        raise CorpusError(
            f"text {row} is the {type(text).__name__} {reprlib.repr(text)}, not a string: "
            "convert it, or pass token lists directly to the model"
        )

    groups = _batch_by_size(starmap(check_text, enumerate(iterate_values(texts), 1)), len)
    return ("\n".join([*group, ""]) for group in groups)


def _batch_by_size[Item](
    items: Iterable[Item], get_size: Callable[[Item], int]
) -> Iterator[list[Item]]:
    batch, total_size = [], 0
    for item in items:
        batch.append(item)
        if (total_size := total_size + get_size(item) + 1) >= BLOCK_SIZE:
            yield batch
            batch, total_size = [], 0
    if batch:
        yield batch


def _parse_sentences(path: str, column: str, cells: Iterable[object]) -> Iterator[Sentence | None]:
    cells, lookahead = tee(cells)
    sample = list(islice((cell for cell in lookahead if not _is_empty(cell)), SAMPLE_CELLS))
    del lookahead  # otherwise tee would buffer every cell
    list_count = sum(is_list_literal(c) if isinstance(c, str) else type(c) is list for c in sample)
    has_lists = 2 * list_count > len(sample)

    def parse_cell(row: int, cell: object) -> Sentence | None:
        if _is_empty(cell):
            return None
        if isinstance(cell, list if has_lists else str):
            return cast(Sentence, cell)
        if isinstance(cell, str):
            with suppress(ValueError):
                return parse_list(cell)
        raise CorpusError(
            f"{path}, row {row}: column {column!r} holds {reprlib.repr(cell)}, not "
            f"{'a complete list of tokens' if has_lists else 'text'}: every row must have a text, "
            "or every row a list of strings or integers"
        )

    return starmap(parse_cell, enumerate(cells, 1))


def _is_empty(cell: object) -> bool:
    return not cell or cell.isspace() if isinstance(cell, str) else is_missing(cell)
