"""Writing results in batches: tables as Parquet or CSV, and matrices."""

from collections.abc import Iterable
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.errors import FormatError
from w2v_xp.system.files import (
    PathLike,
    check_writable,
    get_format_suffix,
    is_compressed,
    open_output,
)
from w2v_xp.vocabulary.keys import Key

TABLE_SUFFIXES = (".parquet", ".csv")
MATRIX_SUFFIXES = (".npy", ".parquet")
ROW_GROUP_BYTES = 2**25
FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"  # a prefix that makes a spreadsheet evaluate the cell


def check_table_path(path: PathLike, suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> str:
    """Check that `path` is writable and has one of `suffixes`, and return that suffix."""
    suffix = get_format_suffix(path)
    if suffix not in suffixes or (suffix != ".csv" and is_compressed(path)):
        raise FormatError(f"cannot tell the format of {path}: end it with {' or '.join(suffixes)}")
    check_writable(path)
    return suffix


def build_key_column(keys: list[Key]) -> pa.Array:
    """An integer column if all keys are integers, otherwise a string column."""
    if keys and not any(isinstance(key, str) for key in keys):
        for dtype in pa.int64(), pa.uint64():
            try:
                return pa.array(keys, dtype)
            except (OverflowError, pa.ArrowException):
                continue
    return pa.array([str(key).encode(errors="backslashreplace") for key in keys], pa.large_string())


def write_table(path: PathLike, batches: Iterable[pa.RecordBatch]) -> None:
    """Write Parquet or CSV, by suffix. `batches` needs at least one batch, which may be empty."""
    write = _write_csv if check_table_path(path) == ".csv" else _write_parquet
    with open_output(path) as stream:
        write(stream, batches)


def _write_parquet(stream: IO[bytes], batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow import parquet

    first = next(remaining := iter(batches))
    with parquet.ParquetWriter(stream, first.schema) as writer:
        row_group, byte_count = [], 0
        for batch in chain([first], remaining):
            row_group.append(batch)
            if (byte_count := byte_count + batch.nbytes) >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(row_group))
                row_group, byte_count = [], 0
        if row_group:
            writer.write_table(pa.Table.from_batches(row_group))


def _write_csv(stream: IO[bytes], batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow import csv

    def escape_formulas(cells: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(cells, FORMULA, r"'\1", max_replacements=1)

    for index, batch in enumerate(batches):
        columns = [
            escape_formulas(column) if pa.types.is_large_string(column.type) else column
            for column in batch.columns
        ]
        names = escape_formulas(pa.array(batch.schema.names)).to_pylist()
        text, options = pa.BufferOutputStream(), csv.WriteOptions(include_header=not index)
        csv.write_csv(pa.record_batch(columns, names), text, options)
        stream.write(text.getvalue())


def write_matrix(path: PathLike, blocks: Iterable[np.ndarray], columns: int) -> int:
    """Write a float32 .npy array, or a Parquet column `vector`, and return the row count."""
    row_count = 0

    def flatten_block(block: np.ndarray) -> np.ndarray:
        nonlocal row_count
        row_count += len(block)
        return np.ascontiguousarray(block, "<f4").ravel()

    def write_header(stream: IO[bytes]) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": (row_count, columns)}
        np.lib.format.write_array_header_1_0(stream, header)

    if check_table_path(path, MATRIX_SUFFIXES) == ".parquet":
        lists = (
            pa.FixedSizeListArray.from_arrays(flatten_block(block), columns) for block in blocks
        )
        write_table(path, (pa.record_batch({"vector": vectors}) for vectors in lists))
        return row_count
    with open_output(path) as stream:
        write_header(stream)  # NumPy pads the header, so that the row count can grow
        for block in blocks:
            stream.write(flatten_block(block).data)
        stream.seek(0)
        write_header(stream)
    return row_count
