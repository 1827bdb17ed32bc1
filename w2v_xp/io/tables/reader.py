"""The table reader: selected columns of a CSV, JSON Lines or Parquet file, or of a data frame."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.tables.delimited import BLOCK_CHARACTERS, BYTE_ORDER_MARK, read_delimited
from w2v_xp.io.tables.frames import (
    FRAME_NAME,
    DataFrame,
    get_frame_columns,
    is_data_frame,
    read_frame,
)
from w2v_xp.io.tables.schema import Column, ColumnKey, MissingColumnError, resolve_columns
from w2v_xp.io.text_files import open_text
from w2v_xp.system.files import DEFAULT_ENCODING, PathLike, get_format_suffix, open_file

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

BATCH_ROWS = 2**19
TEXT_BATCH_ROWS = 256  # few, since each cell may be a book
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
PARQUET_MAGIC = b"PAR1"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

_SURROGATE_ESCAPE = re.compile(r"\\u[dD]")


class TableBatch(NamedTuple):
    """Consecutive rows of the selected columns."""

    columns: list[Column]  # `to_array` and `to_list` convert them
    source_name: str  # for error messages
    first_row: int  # counted from 1, below the header
    is_typed: bool  # False for delimited text, in which every value is a string


def read_table(
    source: PathLike | DataFrame,
    columns: Sequence[ColumnKey],
    *,
    header: bool = True,
    encoding: str = DEFAULT_ENCODING,
    verbatim: bool = False,
) -> Iterator[TableBatch]:
    """Read `columns` in batches, none of which is empty.

    Args:
        source: A data frame, or one file. A file that is neither Parquet nor JSON Lines is
            delimited text. Directories named `key=value` in its path are Hive partition columns.
        columns: Names, or numbers counted from 1.
        header: Whether delimited text has a header row. If not, "2" also means column 2.
        encoding: Of a text file.
        verbatim: For free text. By default delimited cells are trimmed, and null markers such as
            `NA`, repeated headers and absent JSON keys are null.

    Raises:
        CorpusError: If a column is missing or the file is malformed.
    """
    if not header:
        if not all(str(column).isdecimal() for column in columns):
            raise OptionError(f"with no header, columns must be numbers from 1, got {columns}")
        columns = [*map(int, columns)]
    batch_rows = TEXT_BATCH_ROWS if verbatim else BATCH_ROWS
    if is_data_frame(source):
        name, is_typed, batches = FRAME_NAME, True, read_frame(source, columns, batch_rows)
    else:
        name = os.fspath(source)
        is_json, is_binary = get_format_suffix(name) in JSON_SUFFIXES, is_parquet(name)
        is_typed = is_json or is_binary

        def read_file(keys: Sequence[ColumnKey]) -> Iterator[list[Column]]:
            if is_binary:
                yield from _read_parquet(name, keys, batch_rows)
                return
            with open_text(name, encoding) as text:
                if is_json:
                    yield from _read_json_lines(name, text, keys, verbatim)
                else:
                    yield from read_delimited(name, text, keys, header=header, verbatim=verbatim)

        batches = _add_partitions(read_file, columns, _parse_partitions(name, is_typed))
    first_row = 1
    for batch in batches:
        yield TableBatch(batch, name, first_row, is_typed)
        first_row += len(batch[0])


def read_cells(
    source: PathLike | DataFrame, column: ColumnKey, *, encoding: str = DEFAULT_ENCODING
) -> Iterator[object]:
    """The verbatim value of `column` in each row."""
    batches = read_table(source, [column], encoding=encoding, verbatim=True)
    return chain.from_iterable(to_list(batch.columns[0]) for batch in batches)


def read_column_names(source: PathLike | DataFrame, encoding: str) -> list[ColumnKey]:
    """The column names of a data frame or a Parquet file, or the first keys of JSON Lines."""
    if is_data_frame(source):
        return get_frame_columns(source)
    if is_parquet(path := os.fspath(source)):
        with _open_parquet(path) as file:
            return file.schema_arrow.names
    with open_text(path, encoding) as text:
        records = _parse_records(path, text.readlines(BLOCK_CHARACTERS // 64), 1)
    return [*dict.fromkeys(chain.from_iterable(records.values()))]


def is_typed_file(path: str) -> bool:
    """Whether `path` is Parquet or JSON Lines, as opposed to delimited text."""
    return get_format_suffix(path) in JSON_SUFFIXES or is_parquet(path)


def is_table(path: str) -> bool:
    """Whether `path` cannot be meant as plain text. A `.tsv` file can."""
    return get_format_suffix(path) == ".csv" or is_typed_file(path)


def is_parquet(path: str) -> bool:
    """By suffix, or by a local file's magic bytes: Hive and Athena write no suffix."""
    if get_format_suffix(path) in PARQUET_SUFFIXES:
        return True
    if not os.path.isfile(local_path := os.path.expanduser(path)):
        return False
    with open(local_path, "rb") as file:
        head = file.read(5)
    return head[:4] == PARQUET_MAGIC and head[4:] < b" "  # Thrift data follows, not text


def to_list(column: Column) -> list[object]:
    """The values of `column` as Python objects."""
    return column if isinstance(column, list) else column.to_pylist()


def to_array(column: Column) -> pa.Array:
    """`column` as one Arrow type. Values of several types, such as 7 and "A7", become strings."""
    if not isinstance(column, list):
        return column
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        array = pa.array(column, from_pandas=True)
        if not pa.types.is_temporal(array.type):  # Arrow coerces dates to the type of the first
            return array
    values = [*map(_convert_exact_integer, column)]
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return pa.array(values, pa.int64())
    strings = (None if _is_null(value) else str(value).encode(errors="ignore") for value in values)
    return pa.array(strings, pa.large_string())


def _remove_surrogates(value: object) -> object:
    """Drop lone surrogates, which remain where a post was truncated within an emoji."""
    if isinstance(value, list):
        return [*map(_remove_surrogates, value)]
    return value.encode(errors="ignore").decode() if isinstance(value, str) else value


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _convert_exact_integer(value: object) -> object:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def _parse_partitions(path: str, is_typed: bool) -> dict[ColumnKey | None, object]:
    """The value of each `key=value` directory in `path`."""
    partitions: dict[ColumnKey | None, object] = {}
    for directory in PurePath(path).parent.parts:
        key, separator, value = map(unquote, directory.partition("="))
        if separator:
            is_integer = is_typed and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value)
            partitions[key] = int(value) if is_integer else None if value == HIVE_NULL else value
    return partitions


def _add_partitions(
    read_file: Callable[[Sequence[ColumnKey]], Iterable[list[Column]]],
    columns: Sequence[ColumnKey],
    partitions: dict[ColumnKey | None, object],
) -> Iterator[list[Column]]:
    """Take the columns that the file lacks from `partitions`."""
    try:
        yield from read_file(columns)
    except MissingColumnError as error:  # raised before the first batch
        if error.column not in partitions or len(columns) == 1:
            raise
        index, value = columns.index(error.column), partitions[error.column]
        for batch in _add_partitions(
            read_file, [*columns[:index], *columns[index + 1 :]], partitions
        ):
            yield [*batch[:index], pa.repeat(value, len(batch[0])), *batch[index:]]


@contextmanager
def _open_parquet(path: str) -> "Iterator[ParquetFile]":
    from pyarrow import parquet

    with open_file(path) as stream:
        try:
            yield parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        except pa.ArrowNotImplementedError as error:
            raise CorpusError(
                f"{path} has a column that Arrow cannot read ({error}): drop it, or pass "
                "polars.scan_parquet(path)"
            ) from None
        except (pa.ArrowInvalid, OSError, EOFError) as error:
            raise CorpusError(f"{path} is not a valid Parquet file: {error}") from None


def _read_parquet(
    path: str, columns: Sequence[ColumnKey], batch_rows: int
) -> Iterator[list[Column]]:
    with _open_parquet(path) as file:
        names = file.schema_arrow.names
        selected = [names[index] for index in resolve_columns(path, columns, names)]
        for batch in file.iter_batches(batch_rows, columns=[*{*selected}], use_threads=False):
            yield [batch.column(name) for name in selected]


def _read_json_lines(
    path: str, text: IO[str], columns: Sequence[ColumnKey], verbatim: bool
) -> Iterator[list[Column]]:
    """Uses `json`: Arrow rejects a key whose values have several types, and lone surrogates."""
    keys: list[str] = []
    line_number = 0
    while lines := text.readlines(BLOCK_CHARACTERS // 4):
        records = _parse_records(path, lines, line_number + 1)
        line_number += len(lines)
        if not records:
            continue
        if not keys:
            names = [*dict.fromkeys(chain.from_iterable(records.values()))]
            keys = [names[index] for index in resolve_columns(path, columns, names)]
        for key in keys if verbatim else ():
            if number := next((n for n, record in records.items() if key not in record), None):
                raise CorpusError(f"{path}, line {number}, has no key {key!r}: add it, as null")
        yield [[record.get(key) for record in records.values()] for key in keys]


def _parse_records(path: str, lines: list[str], first_line: int) -> dict[int, dict[str, object]]:
    """The record on each non-empty line, by line number."""
    return {
        number: _parse_record(path, number, stripped)
        for number, line in enumerate(lines, first_line)
        if (stripped := line.lstrip(BYTE_ORDER_MARK).strip())
    }


def _parse_record(path: str, line_number: int, line: str) -> dict[str, object]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise CorpusError(
            f"{path}, line {line_number}: JSON Lines needs one complete object a line"
        )
    if _SURROGATE_ESCAPE.search(line):
        return {key: _remove_surrogates(value) for key, value in record.items()}
    return record
