"""Data frames of pandas, Polars, Arrow and Hugging Face, recognized without importing them."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from w2v_xp.io.tables.schema import Column, ColumnKey, resolve_columns

type DataFrame = Any  # these libraries share no base class or protocol

FRAME_NAME = "the data frame"


def is_data_frame(source: object) -> bool:
    """Whether `source` is a table in memory, as opposed to one column or to paths."""
    is_column = hasattr(type(source), "dtype") or isinstance(source, pa.ChunkedArray)
    attributes = "iloc", "collect_schema", "select_columns", "__arrow_c_stream__"
    return (
        not is_column
        and not isinstance(source, dict)
        and any(hasattr(type(source), name) for name in attributes)
    )


def get_frame_columns(frame: DataFrame) -> list[ColumnKey]:
    """The names of all columns."""
    if hasattr(frame, "iloc"):
        return list(frame.columns)
    if hasattr(frame, "collect_schema"):
        return frame.collect_schema().names()
    if hasattr(frame, "column_names"):
        return list(frame.column_names)
    is_reader = isinstance(frame, pa.RecordBatchReader)  # its stream can be opened only once
    return (frame if is_reader else pa.RecordBatchReader.from_stream(frame)).schema.names


def read_frame(
    frame: DataFrame, columns: Sequence[ColumnKey], batch_rows: int
) -> Iterator[list[Column]]:
    """Batches of `columns`. The other columns are not converted, so they may have any type."""
    if hasattr(frame, "iloc"):
        indices = resolve_columns(FRAME_NAME, columns, get_frame_columns(frame))
        for start in range(0, len(frame), batch_rows):
            yield [_convert_series(frame.iloc[start : start + batch_rows, i]) for i in indices]
        return
    if hasattr(frame, "collect_schema"):
        names = get_frame_columns(frame)
        columns = [names[index] for index in resolve_columns(FRAME_NAME, columns, names)]
        tables = _read_polars(frame, [*dict.fromkeys(columns)], batch_rows)
    elif hasattr(frame, "with_format"):  # Hugging Face
        tables = frame.with_format("arrow").iter(batch_rows)
    else:
        tables = pa.RecordBatchReader.from_stream(frame)
    for table in tables:
        indices = resolve_columns(FRAME_NAME, columns, table.schema.names)
        for start in range(0, len(table), batch_rows):
            yield [_combine_chunks(table.column(i).slice(start, batch_rows)) for i in indices]


def _read_polars(frame: DataFrame, names: list[ColumnKey], batch_rows: int) -> Iterator[pa.Table]:
    import polars as pl

    all_names = frame.collect_schema().names()
    selected = frame.lazy().select(pl.nth([all_names.index(name) for name in names]))
    # Arrow has no 128-bit integers.
    selected = selected.with_columns(pl.col(pl.Int128, pl.UInt128).cast(pl.Decimal(38, 0)))
    return (batch.to_arrow() for batch in selected.collect_batches(chunk_size=batch_rows))


def _convert_series(series: DataFrame) -> Column:
    """Python objects stay a list: Arrow would coerce them to the type of the first."""
    if series.dtype != object:
        try:
            return _combine_chunks(pa.array(series, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return series.to_numpy(object, na_value=None).tolist()


def _combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
