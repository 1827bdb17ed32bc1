"""Reading edge lists and node labels: two columns of ids, and optionally one of weights.

Unlike other tables, such a text file may have comments, runs of spaces and no header, and its
columns are rarely named by the user. Errors must name lines, which comments make differ from rows.
"""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.errors import CorpusError
from w2v_xp.io.edge_list_layout import (
    NUMBER,
    SMALL_MATRIX_SIZES,
    ColumnRoles,
    count_title_rows,
    find_role,
    has_prefixed_ids,
    is_header,
    is_number,
    parse_counts,
    reject_small_matrix,
    reject_split_labels,
)
from w2v_xp.io.tables.delimited import BLOCK_CHARACTERS, BYTE_ORDER_MARK, NULL_MARKERS
from w2v_xp.io.tables.frames import FRAME_NAME, DataFrame, is_data_frame
from w2v_xp.io.tables.reader import is_typed_file, read_column_names, read_table, to_array, to_list
from w2v_xp.io.tables.schema import ColumnKey, resolve_columns
from w2v_xp.io.tables.writer import FORMULA
from w2v_xp.io.text_files import open_text
from w2v_xp.system.files import PathLike, get_format_suffix

type RowBlock = tuple[pa.Array, np.ndarray, str]  # lists of cells, line numbers, the delimiter

HEAD_LINES, HEAD_CHARACTERS = 200, 10_000  # from which the delimiter and the header are inferred
MIN_EDGE_LIST_LINES = 20
MAX_INFERRED_COLUMNS = 4  # a wider table without the usual names may be a matrix
UNIX_TIMES = 6e8, 2.2e9  # the years 1989 to 2039
OTHER_GRAPH_SUFFIXES = (".adjlist", ".dot", ".gexf", ".gml", ".graphml", ".gv")

_EDGE_LINE = re.compile(rf"[^\s,;]+[\s,;]+[^\s,;]+([\s,;]+({NUMBER}|\{{.*\}})){{0,2}}\s*")
_SPACED_COMMENT = r"[#%](\s|$)"  # the only comments in a file whose nodes are hashtags
_HASHTAG_EDGE = re.compile(r"^#?\w+[ \t,;]#\w", re.MULTILINE)
_SPREADSHEET_ERRORS = [marker for marker in NULL_MARKERS if marker.startswith("#")]
_INDEX_NAME = r"(edge[ _]?)?id|index|Unnamed: 0"
_DEFAULT_NAMES = ["0", "1", "2"], ["V1", "V2", "V3"]  # of pandas and R
_QUOTED = r'"(?:[^"]|"")*"'

logger = logging.getLogger("w2v_xp")


_ID = r"[ _.]?(node|id|node_?id)?"
_STEM = r"(node|id|protein|gene|vertex|v)[ _]?"
EDGE_ROLES = ColumnRoles(
    rf"(source|src|from|start|head|user){_ID}|{_STEM}[1a]",
    rf"(target|dst|dest|destination|to|end|tail|item){_ID}|{_STEM}[2b]",
    "--columns",
    r"(edge[ _])?weights?|count|value|(combined_)?score|vector_distance",
)
LABEL_ROLES = ColumnRoles(
    r"(node|vertex)[ _]?(id)?|id", r"labels?|class|category|group", "--label-columns", None
)


class PairBatch(NamedTuple):
    """Consecutive rows of the two id columns, and of the weights if there are any."""

    columns: list[pa.Array]
    location: str  # such as "edges.tsv, line", for error messages
    row_numbers: np.ndarray
    is_typed: bool  # False for text, in which every value is a string
    names: Sequence[object] = ()  # of `columns`, if there is a header


def looks_like_edge_list(lines: list[str]) -> bool:
    """Whether nearly all of `lines` have two tokens, which only numbers may follow."""
    rows = [line for line in lines if not line.startswith(("#", "%"))]
    match_count = sum(bool(_EDGE_LINE.fullmatch(row)) for row in rows)
    return match_count >= max(MIN_EDGE_LIST_LINES, 0.9 * len(rows))


def read_pairs(
    source: PathLike | DataFrame,
    roles: ColumnRoles,
    columns: Sequence[ColumnKey] | None,
    header: bool | None,
    encoding: str,
) -> Iterator[PairBatch]:
    """Read `columns` of one file or data frame; if None, the columns that fit `roles`.

    `header` says whether a text file has one, and is inferred if None.
    """
    name = FRAME_NAME if is_data_frame(source) else os.fspath(source)
    if get_format_suffix(name) in OTHER_GRAPH_SUFFIXES:
        raise _make_format_error(name)
    if not is_data_frame(source) and not is_typed_file(name):
        with open_text(name, encoding) as text:
            yield from _read_text(name, text, roles, columns, header)
        return
    if columns is None:
        names = read_column_names(source, encoding)
        if roles.weight and len(names) in SMALL_MATRIX_SIZES and not roles.match_names(names):
            for batch in islice(read_table(source, names, encoding=encoding), 1):
                cells = (to_list(column[: len(names) + 1]) for column in batch.columns)
                reject_small_matrix(name, [*zip(*cells, strict=True)])
        columns = [names[index] for index in _select_columns(name, names, roles)]
    for batch in read_table(source, columns, encoding=encoding):
        row_numbers = batch.first_row + np.arange(len(batch.columns[0]))
        yield PairBatch([*map(to_array, batch.columns)], f"{name}, row", row_numbers, True, columns)


def _make_format_error(path: str) -> CorpusError:
    return CorpusError(
        f"{path} is in a graph format other than an edge list: read it with NetworkX, and pass "
        "the graph to RandomWalks or save it with networkx.write_edgelist"
    )


def _check_column_count(source_name: str, column_count: int, roles: ColumnRoles) -> None:
    if roles.weight and column_count > MAX_INFERRED_COLUMNS:
        raise CorpusError(
            f"{source_name} has {column_count:,} columns, and none named source and target: select "
            f"them with {roles.flag} (columns=), or convert an adjacency matrix or adjacency list "
            "to one edge in each row"
        )


def _select_columns(source_name: str, names: Sequence[object], roles: ColumnRoles) -> list[int]:
    """The indices of the columns with the usual names, or else of the first two that have any."""
    first, second, weight = (
        find_role(names, pattern) for pattern in (roles.first, roles.second, roles.weight)
    )
    named = [index for index, name in enumerate(names) if name not in ("", None)]
    if roles.weight and [str(names[index]) for index in named] in _DEFAULT_NAMES:
        weight = named[2]
    indices = [index for index in named if index != weight]
    if first is not None and second is not None:
        indices = [first, second]
    elif roles.weight:
        _check_column_count(source_name, len(indices), roles)
        start = int(len(indices) > 2 and find_role([names[indices[0]]], _INDEX_NAME) == 0)
        indices = indices[start : start + 2]
    else:  # a label table may have only one of the usual names
        others = [index for index in indices if index not in (first, second)]
        if first is not None:
            indices = [first, *others[:1]]
        else:
            indices = others[:2] if second is None else [*others[:1], second]
    if len(indices) < 2:
        raise CorpusError(f"{source_name} needs two columns, but has {list(names)}")
    indices += [] if weight is None else [weight]
    if len(named) > len(indices):
        selected, ignored = ([names[i] for i in named if (i in indices) == x] for x in (1, 0))
        logger.warning(
            f"read the columns {selected} of {source_name}, and not {ignored[:10]}: to change "
            f"that, name the columns with {roles.flag} (columns=)"
        )
    return indices


def _read_text(
    path: str,
    text: IO[str],
    roles: ColumnRoles,
    columns: Sequence[ColumnKey] | None,
    header: bool | None,
) -> Iterator[PairBatch]:
    blocks = _read_rows(path, text, roles)
    if not (first_block := next(blocks, None)):
        return
    rows, line_numbers, delimiter = first_block
    head = rows[:HEAD_LINES].to_pylist()
    start = count_title_rows(head)
    is_inferred = header is None
    if any(isinstance(column, str) for column in columns or ()):
        header = True
    elif header is None:
        header = is_header(head[start], head[start + 1 :], roles)
    if roles.weight and columns is None and not (header and roles.match_names(head[start])):
        has_index = header and not head[start][0]
        reject_small_matrix(path, [row[has_index:] for row in head[start + header :]])
    # Such a header is indistinguishable from an edge, so equal rows below it are kept.
    is_numeric_header = header and all(is_number(row[0]) for row in head[start : start + 2])
    if is_numeric_header and is_inferred:
        logger.warning(
            f"{path}, line {line_numbers[start]} was skipped as pandas's default column names: "
            "if it is data, specify --no-header (header=False)"
        )
    blocks = chain([(rows[start + header :], line_numbers[start + header :], delimiter)], blocks)
    may_have_counts = is_inferred and not header and roles.weight
    if may_have_counts and (edge_counts := parse_counts(head[start], head[start + 1 :])):
        blocks, start = _skip_counts(path, blocks, edge_counts), start + 1
    names = head[start] if header else [""] * len(head[start])
    if columns is not None:
        indices = resolve_columns(f"the header of {path}" if header else path, columns, names)
    elif header:
        indices = _select_columns(path, names, roles)
    else:
        has_weights = roles.weight and any(any(row[2:3]) for row in head[start:])
        indices = [0, 1, 2] if has_weights else [0, 1]
        filled_count = max(sum(map(bool, row)) for row in head[start:])
        _check_column_count(path, filled_count, roles)
        if has_weights and all(_is_unix_time((row[2:] or [None])[0]) for row in head[start:]):
            raise CorpusError(
                f"{path}: column 3 has values such as {head[start][2]}, which may be timestamps or "
                "weights: ignore it with --columns 1,2 (columns=), or use it with --columns 1,2,3"
            )
    is_multi_valued = not roles.weight and not header and columns is None
    width = max(len(names), len(indices)) if header or columns or len(indices) > 2 else 2
    if is_multi_valued and delimiter == " ":
        reject_split_labels(path, rows[start:], line_numbers[start:])
    for block, block_lines, _ in blocks:
        cells, lengths, numbers = block.flatten(), block.value_lengths().to_numpy(), block_lines
        starts, owners = lengths.cumsum() - lengths, np.repeat(np.arange(len(block)), lengths)
        positions = np.arange(len(cells)) - starts[owners]
        is_extra = (positions >= width) & np.asarray(cells.is_valid())
        is_extra &= bool(header) or columns is None  # unselected cells of ragged rows are ignored
        if is_extra.any() and not is_multi_valued:
            row = owners[is_extra.argmax()]
            raise CorpusError(
                f"{path}, line {numbers[row]}: expected {width} cells as in the first rows, got "
                f"{lengths[row]}: remove the others, or put a value that contains the delimiter "
                f"{delimiter!r} in double quotes"
            )
        arrays = [cells.take(pa.array(starts + i, mask=lengths <= i)) for i in indices]
        if is_extra.any():
            extra = arrays[0].take(owners[is_extra]), cells.filter(is_extra)
            arrays = [*map(pa.concat_arrays, zip(arrays, extra, strict=True))]
            numbers = np.append(numbers, numbers[owners[is_extra]])
        if header and not is_numeric_header:  # concatenated files repeat it
            mask = np.zeros(len(block), bool)
            for index in {0, *indices}:  # below pandas's `,0,1`, the row `7,0,1` is an edge
                values = cells.take(pa.array(starts + index, mask=lengths <= index))
                mask |= np.asarray(pc.not_equal(values.fill_null(""), names[index] or ""))
            arrays, numbers = [array.filter(mask) for array in arrays], numbers[mask]
        if len(numbers):
            selected_names = [names[index] for index in indices] if header else ()
            yield PairBatch(arrays, f"{path}, line", numbers, False, selected_names)


def _skip_counts(
    path: str, blocks: Iterator[RowBlock], edge_counts: dict[int, bool]
) -> Iterator[RowBlock]:
    """Omit the first row if the number of other rows is in `edge_counts`; else yield it last."""
    rows, line_numbers, delimiter = next(blocks)
    row_count = 0
    for block in chain([(rows[1:], line_numbers[1:], delimiter)], blocks):
        row_count += len(block[0])
        yield block
    location, remedy = f"{path}, line {line_numbers[0]}", "specify --no-header (header=False)"
    if row_count not in edge_counts:
        yield rows[:1], line_numbers[:1], delimiter
    elif edge_counts[row_count]:
        raise CorpusError(
            f"{location} may be an edge, or the numbers of nodes and edges: if it is an edge, "
            f"{remedy}; otherwise delete it"
        )
    else:
        logger.warning(
            f"{location} was skipped as the numbers of nodes and edges: if it is an edge, {remedy}"
        )


def _read_rows(path: str, text: IO[str], roles: ColumnRoles) -> Iterator[RowBlock]:
    """Yield blocks of the rows that are neither empty nor comments."""
    line_count, delimiter, comment = 0, "", ""
    while block := (text.read(BLOCK_CHARACTERS) + text.readline()).replace(BYTE_ORDER_MARK, ""):
        if "\0" in block:
            raise CorpusError(f"{path} contains NUL bytes: extract it, or specify its --encoding")
        if not line_count and re.match(r"\*(vertices|network)\s", block, re.I):  # Pajek
            raise _make_format_error(path)
        lines = pc.split_pattern(pa.array([block.removesuffix("\n")], pa.large_string()), "\n")[0]
        lines = lines.values
        if "}" in block:  # NetworkX writes each edge's attributes as a dict
            weight = r"\{.*'weight': (?:np\.\w+\()?([^,})]*).*\}$"
            lines = pc.replace_substring_regex(lines, weight, r"\1")
            lines = pc.replace_substring_regex(lines, r"[\s,;|]\{('.*)?\}$", "")
        if not comment:
            comment = _SPACED_COMMENT if _HASHTAG_EDGE.search(block[:HEAD_CHARACTERS]) else "[#%]"
        is_row = ~_match_start(lines, rf"{comment}|sep=.$|[\s,;]*$")
        if "#" in block or "%" in block:
            is_row |= _match_start(lines, "|".join(map(re.escape, _SPREADSHEET_ERRORS)))
            is_unclear = ~is_row & _match_start(lines, r"[#%][^\s#%]")
            are_rows = is_unclear.any() and _are_rows(lines, is_row, is_unclear, delimiter, roles)
            if are_rows:
                comment, is_row = _SPACED_COMMENT, is_row | is_unclear
            elif are_rows is not None:
                is_unclear[: 0 if line_count else is_row.argmax()] = False  # above the first row
            if is_unclear.any() and not are_rows:
                logger.warning(
                    f"{path}, line {line_count + 1 + is_unclear.argmax()} was skipped as a "
                    "comment: if it starts with an id, put that in quotes"
                )
        if not line_count and block.startswith("%%MatrixMarket"):
            is_row[is_row.argmax()] = False  # the matrix's shape
        numbers, lines = line_count + 1 + np.flatnonzero(is_row), lines.filter(is_row)
        line_count += len(is_row)
        if len(lines):
            head = pc.replace_substring_regex(lines[:HEAD_LINES], r'\s+#\s[^"\t]*$', "")
            delimiter = delimiter or _infer_delimiter(head.to_pylist())
            lines = _strip_comments(lines, delimiter) if "#" in block else lines
            yield _split_lines(lines, delimiter, '"' in block), numbers, delimiter


def _are_rows(
    lines: pa.Array, is_row: np.ndarray, is_unclear: np.ndarray, delimiter: str, roles: ColumnRoles
) -> bool | None:
    """Whether the lines in `is_unclear` are rows instead of comments; None if that is unclear."""
    rows, comments = lines.filter(is_row), lines.filter(is_unclear)[:HEAD_LINES]
    delimiter = delimiter or _infer_delimiter((rows[:HEAD_LINES] or comments).to_pylist())
    rows, comments = (_split_lines(each, delimiter, True) for each in (rows, comments))
    return has_prefixed_ids(comments.to_pylist(), rows, roles)


def _strip_comments(lines: pa.Array, delimiter: str) -> pa.Array:
    """Where ids may contain spaces, as `Room # 5` does, a comment must follow a number or a tab."""
    prefix = r"()\s" if delimiter == " " else rf"([{delimiter}] *{NUMBER}) |\t"
    return pc.replace_substring_regex(lines, rf'(?:{prefix})\s*#\s[^"]*$', r"\1")


def _match_start(lines: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(lines, rf"^\s*({pattern})"))


def _infer_delimiter(lines: list[str]) -> str:
    """The first candidate that most lines have outside of quotes; a space means any white space."""
    lines = [re.sub(_QUOTED, '""', line).strip(" ") for line in lines]
    counts = {delimiter: sum(delimiter in line for line in lines) for delimiter in "\t;,|"}
    return next((delimiter for delimiter, count in counts.items() if 2 * count > len(lines)), " ")


def _split_lines(lines: pa.Array, delimiter: str, has_quotes: bool) -> pa.Array:
    """A list of trimmed cells for each line. Null markers are null, unless they are in quotes."""
    lines = pc.ascii_trim_whitespace(lines) if delimiter == " " else lines
    if has_quotes:
        separator, padding = (r"\s", "") if delimiter == " " else (f"[{delimiter}]", " *")
        cell = rf"({padding}{_QUOTED}{padding}|.*?){separator}{'+' * (delimiter == ' ')}"
        lines = pc.replace_substring_regex(lines, "$", delimiter, max_replacements=1)
        rows = pc.split_pattern(
            pc.utf8_slice_codeunits(pc.replace_substring_regex(lines, cell, "\\1\n"), 0, -1), "\n"
        )
    else:
        rows = (
            pc.ascii_split_whitespace(lines)
            if delimiter == " "
            else pc.split_pattern(lines, delimiter)
        )
    cells = pc.utf8_trim_whitespace(rows.values)
    cells = pc.if_else(pc.is_in(cells, pa.array(NULL_MARKERS)), None, cells)
    if has_quotes:
        unquoted = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
        unquoted = pc.replace_substring_regex(unquoted, f"^'{FORMULA[1:]}", r"\1")  # see the writer
        cells = pc.if_else(pc.match_substring_regex(cells, f"^{_QUOTED}$"), unquoted, cells)
    return pa.ListArray.from_arrays(rows.offsets, cells)


def _is_unix_time(cell: str | None) -> bool:
    return bool(cell and re.fullmatch(NUMBER, cell) and UNIX_TIMES[0] < float(cell) < UNIX_TIMES[1])
