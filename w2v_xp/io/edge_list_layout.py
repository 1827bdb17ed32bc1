"""Inferring from the first rows of an edge list which are edges, and which a header or comments."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.errors import CorpusError

type Row = list[str | None]

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
SAMPLE_ROWS = 20  # that establish the type of a column
SMALL_MATRIX_SIZES = 3, 4  # a larger one has too many columns, and 2 by 2 is usually two edges
_PREFERRED_NAMES = "source", "target", "weight", "label"


class ColumnRoles(NamedTuple):
    """The usual names of a table's columns, as patterns."""

    first: str
    second: str
    flag: str  # that selects them
    weight: str | None  # if None, further cells of a file with no header are more `second` values

    def match_names(self, names: Sequence[object]) -> bool:
        return all(find_role(names, pattern) is not None for pattern in (self.first, self.second))


def find_role(names: Sequence[object], pattern: str | None) -> int | None:
    matches = [i for i, x in enumerate(names) if pattern and re.fullmatch(pattern, str(x), re.I)]
    return min(matches, key=lambda i: str(names[i]).lower() not in _PREFERRED_NAMES, default=None)


def is_number(cell: str | None) -> bool:
    return bool(re.fullmatch(NUMBER, (cell or "").replace(",", ".")))


def _is_count(cell: str | None) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,18}", cell or ""))


def count_title_rows(head: list[Row]) -> int:
    """Titles are leading rows that have only a first cell, and that one not a number."""
    for index, row in enumerate(head):
        if any(row[1:]) or is_number(row[0]):
            return index
    return 0


def is_header(first: Row, rest: list[Row], roles: ColumnRoles) -> bool:
    """Whether `first` has the usual names, or text above a column of numbers."""
    if len(first) > 2 and not first[0]:  # pandas and R leave the index column unnamed
        return True
    nodes = {cell or "" for row in rest if row != first for cell in row[:2]} - {""}
    if nodes and first == [*map(str, range(len(first)))]:  # pandas's default names, or an edge
        has_float_column = any(
            all("." in (cell or "") for cell in column) for column in zip(*rest, strict=False)
        )
        # After the edge 0,1, a list that is sorted or numbered in order continues with 0, 1 or 2.
        is_out_of_order = "0" not in nodes and not {"1", "2"} & {*rest[0][:2]}
        is_unlike_edge = has_float_column or bool(roles.weight and is_out_of_order)
        return not any(map(_is_count, nodes)) or (is_unlike_edge and len(rest) >= SAMPLE_ROWS)
    if {*first[:2]} <= nodes and all(map(is_number, first[2:])):
        return False
    if roles.match_names(first):
        stem = re.fullmatch(r"(.*)\d", first[0] or "")  # node1 above node7 is a node
        return not (stem and rest and re.fullmatch(rf"{re.escape(stem[1])}\d+", rest[0][0] or ""))
    if {*first[:2]} & nodes:
        return False
    sample = rest[:SAMPLE_ROWS]
    return not any(map(is_number, first)) and any(
        name and rest and all(len(row) > index and is_number(row[index]) for row in sample)
        for index, name in enumerate(first)
    )


def parse_counts(first: Row, rest: list[Row]) -> dict[int, bool]:
    """Read `first` as `n m`, `m n` or `n n m`. Map each possible `m` to whether it is ambiguous."""
    cells = first[1:] if len(first) == 3 and first[0] == first[1] else first
    if len(cells) != 2 or len(rest) < 2 or not all(map(_is_count, cells)):
        return {}
    counts = [int(cell or 0) for cell in cells]
    nodes = {cell for row in rest for cell in row[:2]}
    ids = [int(node or 0) for node in nodes if _is_count(node)]
    is_edge_shaped = bool(ids) and len(first) == len(rest[0]) == 2
    columns = [
        [int(x) for x in column if _is_count(x)] for column in zip(first, *rest, strict=False)
    ]
    if is_edge_shaped and any(
        x == sorted(x, reverse=True) and x[0] - x[1] < 2 for x in columns if len(x) > 2
    ):
        return {}  # it starts a list in descending order
    return {
        edge_count: is_edge_shaped and edge_count <= node_count
        for node_count, edge_count in (counts, sorted(counts))
        if edge_count >= len(rest) and node_count >= max([len(nodes), *ids])
    }


def has_prefixed_ids(comments: list[Row], rows: pa.Array, roles: ColumnRoles) -> bool | None:
    """Whether `comments`, which start like `#tag`, belong to `rows`. None if that is unclear."""
    sample = rows[:SAMPLE_ROWS].to_pylist()
    if len(sample) > 1 and all(is_number(row[0]) for row in sample[1:]):
        return False
    tags = [(row[0] or "")[1:] for row in comments]
    width = len((sample or comments)[-1])
    if width < 2 or any(
        len(row) != width or tag.endswith(":") or roles.match_names([tag, *row[1:]])
        for tag, row in zip(tags, comments, strict=True)
    ):
        return False
    nodes = {*pc.list_slice(rows, 0, 2).flatten().unique().to_pylist()}
    if 2 * sum(tag in nodes or is_number(tag) for tag in tags) > len(tags):
        return None  # edges that were commented out
    is_linked = any(row[1] in nodes for row in comments) or len({*tags}) < len(tags)
    return is_linked or len(comments) > max(1, len(rows)) or None


def reject_small_matrix(source_name: str, rows: Sequence[Sequence[object]]) -> None:
    """A square of numbers is a matrix if it is binary, has a zero diagonal, or fractional ids."""
    if len(rows) not in SMALL_MATRIX_SIZES or not all(
        len(row) == len(rows) and all(re.fullmatch(NUMBER, str(cell)) for cell in row)
        for row in rows
    ):
        return
    matrix = np.array([[float(str(cell)) for cell in row] for row in rows])
    if np.isin(matrix, (0, 1)).all() or not matrix.diagonal().any() or (matrix[:, :2] % 1).any():
        raise CorpusError(
            f"{source_name} looks like an adjacency matrix of {len(rows)} nodes: list one edge in "
            "each row, or pass scipy.sparse.csr_array(matrix) to RandomWalks; if the rows are "
            "edges, specify --columns 1,2,3 (columns=)"
        )


def reject_split_labels(path: str, rows: pa.Array, line_numbers: np.ndarray) -> None:
    """Of several labels in a row, most also end some row. The first words of a phrase do not."""
    offsets, cells = rows.offsets.to_numpy(), rows.values
    is_last = np.zeros(len(cells), bool)
    is_last[offsets[1:] - 1] = True
    is_word = np.array(pc.match_substring_regex(cells, r"^\pL[\pL'.&-]*$").fill_null(False))
    is_word[offsets[:-1]] = is_word[: offsets[0]] = False
    words = cells.filter(is_word & ~is_last).unique()
    prefixes = words.filter(pc.invert(pc.is_in(words, cells.filter(is_word & is_last))))
    if 2 * len(prefixes) > len(words):
        row = offsets.searchsorted(pc.index(cells, prefixes[0]).as_py(), "right") - 1
        raise CorpusError(
            f"{path}, line {line_numbers[max(row, 0)]}: {prefixes[0].as_py()!r} may be a label, or "
            "part of a label or node with spaces: separate the cells with tabs or commas"
        )
