"""Converts every supported source of edges to a `Graph`."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.events.values import (
    TEXT,
    InvalidValueError,
    convert_values,
    format_ids,
    has_integer_ids,
    normalize_array,
    reject_values,
)
from w2v_xp.corpus.readers.file_discovery import list_files
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.graphs.graph import NODE_BITS, NODE_MASK, Graph, pack_edges, reverse_edges
from w2v_xp.io.edge_list_layout import ColumnRoles, reject_small_matrix
from w2v_xp.io.edge_lists import EDGE_ROLES, PairBatch, read_pairs
from w2v_xp.io.tables.frames import is_data_frame
from w2v_xp.io.tables.reader import to_array
from w2v_xp.io.tables.schema import ColumnKey
from w2v_xp.system.files import DEFAULT_ENCODING, check_encoding
from w2v_xp.vectors.terms import is_key
from w2v_xp.vocabulary.keys import Key

type Edges = Any  # paths, a data frame, rows, a SciPy sparse matrix or a NetworkX graph

MAX_WEIGHT = 1e200  # so that no sum overflows
WEIGHT_HINT = "; to ignore weights, select two columns, as in --columns 1,2 (columns=)"
QUOTES_HINT = "; an id that contains the delimiter, such as a space, needs double quotes"
SAVETXT_NUMBER = r"^-?\d\.\d{18}e\+\d\d$"  # the default format of numpy.savetxt
USER_ITEM_NAMES = r"(user|customer)[ _]?(id)?,(item|movie|product)[ _]?(id)?"

logger = logging.getLogger("w2v_xp")


class TableFormat(NamedTuple):
    """How to read a table. See `RandomWalks`."""

    columns: Sequence[ColumnKey] | None = None
    header: bool | None = None
    encoding: str = DEFAULT_ENCODING


def list_source_files(source: Edges) -> list[str]:
    """Return the files of a path or of a list of paths; none for any other source."""
    paths = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return []
    return [file for path in paths for file in list_files(os.fspath(path))]


def read_graph(source: Edges, directed: bool, table_format: TableFormat) -> Graph:
    """Nodes are sorted, so the graph does not depend on the order or the form of the edges."""
    columns = table_format.columns
    if columns is not None and (
        isinstance(columns, str) or not 2 <= len({*columns}) == len(columns) <= 3
    ):
        raise OptionError(
            f"columns must be the source, the target and optionally the weight, got {columns!r}"
        )
    weights: np.ndarray | None
    if hasattr(source, "tocoo"):
        nodes, edges, weights = _read_matrix(source)
    elif hasattr(source, "is_multigraph"):
        nodes, edges, weights = _read_networkx(source, columns, directed)
    else:
        nodes, edges, weights = _read_tables(source, table_format)
        pa.default_memory_pool().release_unused()
    is_unweighted = columns is not None and len(columns) == 2
    graph = Graph.from_edges(nodes, edges, None if is_unweighted else weights, directed)
    if not len(graph.edges):
        raise CorpusError(f"the graph has {len(nodes):,} nodes, but no edge of positive weight")
    return graph


def _read_matrix(matrix: Edges) -> tuple[list[Key], np.ndarray, np.ndarray]:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise CorpusError(
            f"an adjacency matrix must be square, got the shape {matrix.shape}: for a bipartite "
            "graph, pass scipy.sparse.block_array([[None, matrix], [matrix.T, None]])"
        )
    if matrix.dtype.kind == "c":
        raise CorpusError(
            f"weights must be real numbers, but the matrix has the dtype {matrix.dtype}: pass "
            "abs(matrix) or matrix.real"
        )
    entries = matrix.tocoo()
    try:
        weights = _parse_weights(pa.array(entries.data.astype(np.float64, copy=False)))
    except InvalidValueError as error:
        row, column = entries.row[error.index], entries.col[error.index]
        raise CorpusError(f"the matrix, row {row}: column {column} {error.message}") from None
    return [*range(matrix.shape[0])], pack_edges(entries.row, entries.col), weights


def _read_networkx(
    graph: Edges, columns: Sequence[ColumnKey] | None, directed: bool
) -> tuple[list[Key], np.ndarray, np.ndarray | None]:
    for node in graph:
        if not is_key(node):
            raise CorpusError(
                f"nodes must be strings or integers, not {node!r}: convert them with "
                "networkx.relabel_nodes(graph, str)"
            )
    keys = (str(node) if isinstance(node, str) else int(node) for node in graph)
    nodes = sorted(keys, key=lambda key: (isinstance(key, str), key))
    index = {node: position for position, node in enumerate(nodes)}
    attribute = "weight" if columns is None else columns[2] if len(columns) == 3 else None
    rows = list(graph.edges(data=attribute or ""))
    edges = np.fromiter((index[u] << NODE_BITS | index[v] for u, v, _ in rows), np.int64, len(rows))
    weights, values = None, [value for _, _, value in rows]
    if attribute and (columns or any(value is not None for value in values)):
        try:
            weights = _parse_weights(normalize_array(to_array(values)))
        except InvalidValueError as error:
            edge = rows[error.index][:2]
            raise CorpusError(f"edge {edge}: the attribute {attribute!r} {error.message}") from None
    if directed and not graph.is_directed():
        is_link = edges >> NODE_BITS != edges & NODE_MASK
        edges = np.append(edges, reverse_edges(edges[is_link]))
        weights = None if weights is None else np.append(weights, weights[is_link])
    return nodes, edges, weights


def iterate_batches(
    source: Edges, roles: ColumnRoles, table_format: TableFormat
) -> Iterator[PairBatch]:
    """Yield the rows of files, of a data frame, of an array or of a list of tuples."""
    columns, header, encoding = table_format
    if is_data_frame(source):
        tables = [source]
    elif not (tables := list_source_files(source)):
        return _convert_rows(source, columns)
    encoding = check_encoding(encoding)
    return chain.from_iterable(read_pairs(t, roles, columns, header, encoding) for t in tables)


def _list_rows(source: Edges) -> list[Any]:
    """Convert NetworkX's edge views, and a dict from pairs to weights, to tuples."""
    if type(source).__name__.endswith("MultiEdgeView"):  # its third value is a key, not a weight
        source = source(data=True)
    elif isinstance(source, Mapping) and all(isinstance(key, tuple) for key in source):
        source = [(*pair, value) for pair, value in source.items()]
    rows = list(source) if isinstance(source, Iterable) else [source]
    if all(isinstance(row, tuple) and len(row) == 3 and isinstance(row[2], dict) for row in rows):
        width = 3 if any("weight" in row[2] for row in rows) else 2
        return [(u, v, attributes.get("weight"))[:width] for u, v, attributes in rows]
    return rows


def _convert_rows(source: Edges, columns: Sequence[ColumnKey] | None) -> Iterator[PairBatch]:
    is_array = isinstance(source, np.ndarray) and source.ndim == 2
    rows = source if is_array else _list_rows(source)
    if not len(rows):
        return
    widths = {
        len(row) if isinstance(row, list | tuple | np.ndarray) else 0
        for row in (rows[:1] if is_array else rows)
    }
    if widths not in ({2}, {3}):
        hint = "pass an adjacency matrix as scipy.sparse.csr_array(matrix)"
        if is_array and len(rows) == 2:
            hint = "transpose an array that has one edge in each column"
        elif isinstance(source, Mapping):
            hint = "pass a dict of neighbours as networkx.Graph(dict)"
        raise CorpusError(
            f"expected a path, a data frame or rows that all have 2 or all have 3 values, got a "
            f"{type(source).__name__} that starts with {str(rows[0])[:60]}: {hint}"
        )
    if columns is None:
        reject_small_matrix(f"the {type(source).__name__}", rows)
    elif list(columns) not in ([1, 2], [1, 2, 3]):
        raise OptionError(f"for rows, columns must be (1, 2) or (1, 2, 3), got {columns!r}")
    if is_array and source.dtype.kind in "iuf":
        arrays = [*map(pa.array, source.T)]
    else:
        arrays = [to_array(list(values)) for values in zip(*rows, strict=True)]
    yield PairBatch(arrays[: len(columns or arrays)], "row", 1 + np.arange(len(rows)), True)


@contextmanager
def _locate_errors(batch: PairBatch, role: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except InvalidValueError as error:
        row = batch.row_numbers[error.index]
        raise CorpusError(f"{batch.location} {row}: the {role} {error.message}{hint}") from None


def _reject_missing(values: pa.Array) -> None:
    if values.null_count:
        index = pc.index(values.is_null(), True).as_py()
        raise InvalidValueError(index, "is missing: fill it in, or remove the row")


def parse_ids(batch: PairBatch, column: int, role: str) -> pa.Array:
    """Return a column as int64 if all of its values are such integers, or else as strings."""
    values = normalize_array(batch.columns[column])
    hint = "" if batch.is_typed else "; an id such as NA needs quotes"
    with _locate_errors(batch, role, hint):
        _reject_missing(values)
    with _locate_errors(batch, role):
        if not batch.is_typed and re.match(SAVETXT_NUMBER, values[0].as_py()):
            values = convert_values(values, lambda part: part.cast(pa.float64()), "a number")
        ids = values if pa.types.is_integer(values.type) else format_ids(values, batch.is_typed)
    try:
        return ids.cast(pa.int64() if has_integer_ids(values, ids, batch.is_typed) else TEXT)
    except pa.ArrowInvalid:  # out of range
        return ids.cast(TEXT)


def _parse_weights(values: pa.Array) -> np.ndarray:
    _reject_missing(values)
    expected = "a number such as 1234.5"
    weights = convert_values(values, lambda part: part.cast(pa.float64(), safe=False), expected)
    array = weights.to_numpy()
    is_invalid = pa.array(~((array >= 0) & (array <= MAX_WEIGHT)))
    reject_values(values, is_invalid, f"but must be from 0 to {MAX_WEIGHT:g}")
    return array


def _read_tables(
    source: Edges, table_format: TableFormat
) -> tuple[list[Key], np.ndarray, np.ndarray | None]:
    sources, targets, weights, first_batch = [], [], [], None
    for batch in iterate_batches(source, EDGE_ROLES, table_format):
        first_batch = first_batch or batch
        if len(batch.columns) != len(first_batch.columns):
            raise CorpusError(
                f"{batch.location} 1: only some of the files have weights{WEIGHT_HINT}"
            )
        sources.append(parse_ids(batch, 0, "source"))
        targets.append(parse_ids(batch, 1, "target"))
        for values in batch.columns[2:]:
            with _locate_errors(batch, "weight", QUOTES_HINT * (not batch.is_typed) + WEIGHT_HINT):
                weights.append(_parse_weights(normalize_array(values)))
    if first_batch is None:
        raise CorpusError("the edge list is empty: it needs a source and a target in each row")
    nodes, indices = encode_ids(sources + targets)
    ends = np.split(indices, 2)
    if not table_format.columns:
        _check_users_differ_from_items(first_batch.names[:2], nodes, ends)
    if not (first_batch.is_typed or first_batch.names) and table_format.header is None:
        _warn_if_header_is_edge(nodes, indices, [int(end[0]) for end in ends])
    return nodes, pack_edges(*ends), np.concatenate(weights) if weights else None


def _check_users_differ_from_items(
    names: Sequence[object], nodes: list[Key], ends: list[np.ndarray]
) -> None:
    """User 1 and item 1 would be merged into one node."""
    if re.fullmatch(USER_ITEM_NAMES, ",".join(map(str, names)), re.I) and len(
        common := np.intersect1d(ends[0], ends[1])
    ):
        raise CorpusError(
            f"the id {nodes[common[0]]!r} is in both {names[0]!r} and {names[1]!r}: add a prefix "
            "to the ids of one column, or if they are one node, specify "
            f"--columns {names[0]},{names[1]} (columns=)"
        )


def encode_ids(columns: list[pa.Array]) -> tuple[list[Key], np.ndarray]:
    """Return the distinct ids of `columns` in order, and each value's index among them."""
    if any(column.type == TEXT for column in columns):
        columns = [column.cast(TEXT) for column in columns]
    encoded = pa.chunked_array(columns).dictionary_encode()
    dictionary = encoded.chunks[-1].dictionary
    order = pc.sort_indices(dictionary).to_numpy()
    ranks = np.argsort(order).astype(np.int32)
    indices = np.concatenate([ranks[chunk.indices.to_numpy()] for chunk in encoded.chunks])
    return dictionary.take(order).to_pylist(), indices


def _warn_if_header_is_edge(nodes: list[Key], indices: np.ndarray, first_edge: list[int]) -> None:
    """Unusual names above strings, or `0,1` above integers, are indistinguishable from an edge."""
    names = [nodes[index] for index in first_edge]
    if names == [0, 1] and np.count_nonzero(indices == first_edge[0]) == 1:
        logger.warning(
            "node 0 occurs only in the first row, which was read as the edge 0,1: if that is "
            "pandas's default header, delete it"
        )
    elif isinstance(names[0], str) and np.isin(indices, first_edge).sum() == 2 < len(indices):
        logger.warning(
            f"the nodes {names} occur only in the first row: if that is a header, name its columns "
            "with --columns (columns=)"
        )
