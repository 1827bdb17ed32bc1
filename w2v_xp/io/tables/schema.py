"""Selecting a table's columns by name or by number."""

from collections.abc import Sequence

import pyarrow as pa

from w2v_xp.errors import CorpusError

type ColumnKey = str | int  # a name, or a number counted from 1
type Column = pa.Array | list[object]  # a list where the values may have several types


class MissingColumnError(CorpusError):
    """A table has no column `column`."""

    column: ColumnKey | None = None
    names: Sequence[object] = ()  # of the columns that it has


def find_column(column: ColumnKey, names: Sequence[object]) -> int | None:
    """The index of `column`: by exact name, else by number, else by name in another case."""
    if column in names:
        return names.index(column)
    if not isinstance(column, str):
        return column - 1 if 1 <= column <= len(names) else None
    matches = [i for i, name in enumerate(names) if str(name).casefold() == column.casefold()]
    return matches[0] if len(matches) == 1 else None


def resolve_columns(
    source_name: str, columns: Sequence[ColumnKey], names: Sequence[object]
) -> list[int]:
    """The index of each of `columns` in `names`, where it must occur exactly once."""
    indices = []
    for column in columns:
        if (index := find_column(column, names)) is None:
            raise make_missing_column_error(source_name, column, names)
        if names.count(column) > 1:
            raise CorpusError(f"{source_name} has two columns named {column!r}: rename one")
        indices.append(index)
    return indices


def make_missing_column_error(
    source_name: str, column: ColumnKey, names: Sequence[object], hint: str = ""
) -> MissingColumnError:
    """The error for a `column` that is not in `names`."""
    choices = list(names)[:20] if isinstance(column, str) else f"the numbers 1 to {len(names)}"
    error = MissingColumnError(
        f"{source_name} has no column {column!r}: choose from {choices}{hint}"
    )
    error.column, error.names = column, names
    return error
