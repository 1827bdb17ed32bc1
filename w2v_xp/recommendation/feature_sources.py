"""Reading each item's features from a mapping, a data frame or a table file."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping

from w2v_xp.corpus.events.values import (
    InvalidValueError,
    format_ids,
    has_integer_ids,
    normalize_array,
)
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.tables.frames import DataFrame, is_data_frame
from w2v_xp.io.tables.reader import read_table, to_array, to_list
from w2v_xp.io.tables.schema import MissingColumnError, find_column
from w2v_xp.system.files import DEFAULT_ENCODING, PathLike
from w2v_xp.vectors.terms import is_key
from w2v_xp.vocabulary.keys import Key

ITEM_COLUMN = "item"
INDEX_COLUMNS = "", "Unnamed: 0", "__index_level_0__"  # row numbers that pandas has written

type FeatureSource = Mapping[Key, object] | DataFrame | PathLike
type ItemFeatures = dict[Key, list[str]]


def read_item_features(source: FeatureSource, encoding: str = DEFAULT_ENCODING) -> ItemFeatures:
    """Return each item's distinct features. Those from a column are named `column=value`."""
    rows: Iterable[tuple[object, object]]
    if isinstance(source, Mapping):
        rows = source.items()
    elif isinstance(source, str | os.PathLike) or is_data_frame(source):
        rows = _read_rows(source, encoding)
    else:
        raise OptionError(
            "item_features must be a dict from items to their features, a data frame or the path "
            f"of a table, not {type(source).__name__}"
        )
    features: ItemFeatures = {}
    for item, values in rows:
        if not is_key(item):
            raise OptionError(f"an item in item_features must be text or an integer, not {item!r}")
        key = str(item) if isinstance(item, str) else int(item)
        features[key] = [*dict.fromkeys([*features.get(key, ()), *_format_features(values)])]
    if not any(features.values()):
        raise OptionError(
            "item_features has no features: a table needs a header, the items in its first "
            "column, and a further column such as the brand"
        )
    return {key: names for key, names in features.items() if names}


def _format_features(values: object, prefix: str = "") -> Iterator[str]:
    """Missing values are skipped. 7, 7.0 and "7" are one feature, whatever the table's format."""
    if isinstance(values, Mapping):
        for name, value in values.items():
            yield from _format_features(value, f"{prefix}{name}=")
    elif isinstance(values, Iterable) and not isinstance(values, str | bytes):
        for value in sorted(values, key=str):
            yield from _format_features(value, prefix)
    elif (text := " ".join(str(values).split())) not in {"", "None", "nan", "<NA>", "NaT"}:
        integer = text.removesuffix(".0")
        yield prefix + (integer if integer.removeprefix("-").isdecimal() else text)


def _read_rows(
    table: DataFrame | PathLike, encoding: str
) -> Iterator[tuple[Key, dict[str, object]]]:
    frame: DataFrame = table
    if hasattr(frame, "iloc") and any(
        name is not None for name in frame.index.names
    ):  # pandas, indexed by item
        table = frame.reset_index(allow_duplicates=True)
    names = _read_column_names(table, encoding)
    if not (indices := [i for i, name in enumerate(names) if name not in INDEX_COLUMNS]):
        return
    named_index = find_column(ITEM_COLUMN, names)
    indices.remove(item_index := named_index or indices[0])
    distinct: dict[int, set[int]] = {index: set() for index in (item_index, *indices)}  # hashes
    for batch in read_table(table, [i + 1 for i in distinct], encoding=encoding):
        items = normalize_array(to_array(batch.columns[0]))
        try:
            ids = format_ids(items, batch.is_typed)
        except InvalidValueError as error:
            raise CorpusError(
                f"{batch.source_name}, row {batch.first_row + error.index}: column "
                f"{names[item_index]!r} {error.message}"
            ) from None
        convert = int if has_integer_ids(items, ids, batch.is_typed) else str
        for row in zip(*map(to_list, [ids, *batch.columns[1:]]), strict=True):
            if row[0] is not None:
                for hashes, cell in zip(distinct.values(), row, strict=True):
                    hashes.add(hash(str(cell)))
                yield convert(row[0]), {names[i]: c for i, c in zip(indices, row[1:], strict=True)}
    widest = max(distinct, key=lambda index: len(distinct[index]))
    if named_index is None and widest != item_index:
        raise OptionError(
            f"item_features is ambiguous: its first column, {names[item_index]!r}, has fewer "
            f"distinct values than {names[widest]!r}; name the column of items {ITEM_COLUMN!r}"
        )


def _read_column_names(table: DataFrame | PathLike, encoding: str) -> list[str]:
    try:
        next(read_table(table, [sys.maxsize], encoding=encoding), None)
    except MissingColumnError as error:
        return [*map(str, error.names)]
    return []
