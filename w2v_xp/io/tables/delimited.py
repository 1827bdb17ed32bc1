"""Delimited text (CSV, TSV), parsed by Arrow.

Arrow needs the header's position, rows of equal width and well-formed quotes. This module
locates the first, and normalizes the text for the other two.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.errors import CorpusError
from w2v_xp.io.tables.schema import (
    ColumnKey,
    find_column,
    make_missing_column_error,
    resolve_columns,
)
from w2v_xp.system.files import get_format_suffix

DELIMITERS = "\t;,"  # spreadsheets write all three
HEADER_SEARCH_LINES = 50
BLOCK_CHARACTERS = 2**23
BYTE_ORDER_MARK = "\ufeff"
# What spreadsheets, R, pandas and databases write for a missing value. In quotes it is text.
NULL_MARKERS = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
NULL_MARKERS += ["n/a", "None", "<NA>", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?"]
NO_HEADER_HINT = "; to select by number in a file with no header, use --no-header (header=False)"

_QUOTED_TEXT = re.compile(r'"(?:[^"]++|"")*+"')


class Layout(NamedTuple):
    """The structure of a delimited file."""

    delimiter: str
    names: list[str]  # of all columns; empty strings if there is no header
    indices: list[int]  # of the selected columns
    header_line: int  # counted from 1; 0 if there is no header


def read_delimited(
    path: str, text: IO[str], columns: Sequence[ColumnKey], *, header: bool, verbatim: bool
) -> Iterator[list[pa.Array]]:
    """Batches of `columns` as strings. See `read_table` for `header` and `verbatim`."""
    head = [line.lstrip(BYTE_ORDER_MARK) for line in islice(text, HEADER_SEARCH_LINES)]
    if not head:  # Spark writes empty part files
        return
    layout = (_find_header if header else _infer_headerless_layout)(path, head, columns)
    line_number, pending = layout.header_line + 1, "".join(head[layout.header_line :])
    while True:
        more = text.read(max(BLOCK_CHARACTERS, len(pending))) + text.readline()
        if not (block := pending + more.replace(BYTE_ORDER_MARK, "")):
            return
        block += "" if block.endswith("\n") else "\n"
        normalized = _escape_literal_quotes(block, layout.delimiter, len(layout.names), not more)
        if isinstance(normalized, int):  # the block ends inside a quoted cell, or quotes are bad
            if more and not _QUOTED_TEXT.match(block, normalized):
                pending = block
                continue
            raise CorpusError(
                f"{path}, line {line_number + block.count('\n', 0, normalized)}: unclosed quote: "
                "enclose the cell in quotes, and double the quotes inside it"
            )
        if arrays := _parse_block(path, normalized, layout, line_number, verbatim):
            yield arrays if verbatim else _clean_cells(arrays, layout)
        line_number, pending = line_number + block.count("\n"), ""


def split_row(line: str, delimiter: str) -> list[str]:
    """The cells of one line, without surrounding whitespace."""
    line = line.removesuffix("\n")
    cells = line.split(delimiter)
    if '"' in line:
        line = delimiter.join(cell.lstrip() if cell.lstrip()[:1] == '"' else cell for cell in cells)
        escaped = _escape_literal_quotes(line + "\n", delimiter, len(cells), True)
        if isinstance(escaped, str):
            layout = Layout(delimiter, cells, [*range(len(cells))], 0)
            arrays, widths = _parse_csv(escaped, layout, verbatim=True)
            for width in widths.values():  # fewer cells, since quotes enclose some delimiters
                layout = Layout(delimiter, cells[:width], [*range(width)], 0)
                arrays, _ = _parse_csv(escaped, layout, verbatim=True)
            cells = [array[0].as_py() for array in arrays]
    return [cell.strip() for cell in cells]


def _find_header(path: str, head: list[str], columns: Sequence[ColumnKey]) -> Layout:
    """The first row that has `columns`. Titles may precede it, but no row with as many cells."""
    single_column_delimiter = "\t" if get_format_suffix(path) == ".tsv" else ","
    max_filled = dict.fromkeys(DELIMITERS, 0)  # cells in a row, since the last empty row
    closest, closest_rank = [], (0, 0)
    for line_number, line in enumerate(head, 1):
        for delimiter in DELIMITERS:
            names = split_row(line, delimiter)
            filled = [name for name in names if name]
            if len(filled) > max_filled[delimiter] and (
                len(names) > 1 or delimiter == single_column_delimiter
            ):
                match_count = sum(find_column(column, names) is not None for column in columns)
                is_title = filled == names[:1] and _starts_with_header(head[line_number:], columns)
                if match_count == len(columns) and not is_title:
                    indices = resolve_columns(f"the header of {path}", columns, names)
                    _check_header_is_not_data(path, names, indices)
                    return Layout(delimiter, names, indices, line_number)
                if (rank := (match_count, min(2, len(filled)))) > closest_rank:
                    closest, closest_rank = names, rank
            max_filled[delimiter] = max(max_filled[delimiter], len(filled)) if filled else 0
    missing = next((key for key in columns if find_column(key, closest) is None), columns[0])
    hint = NO_HEADER_HINT if str(missing).isdecimal() else ""
    raise make_missing_column_error(f"the header of {path}", missing, closest, hint)


def _starts_with_header(lines: list[str], columns: Sequence[ColumnKey]) -> bool:
    """Whether the first non-empty line has several cells that include `columns`."""
    line = next((line for line in lines if line.strip(DELIMITERS + " \n")), "")
    return any(
        sum(map(bool, names)) > 1 and all(find_column(key, names) is not None for key in columns)
        for names in (split_row(line, delimiter) for delimiter in DELIMITERS)
    )


def _check_header_is_not_data(path: str, names: list[str], indices: list[int]) -> None:
    """Numbers are data, except 0, 1, 2, which pandas writes for unnamed columns."""
    is_range = [*filter(None, names)] == [*map(str, range(sum(map(bool, names))))]
    if len(indices) > 1 and all(names[index].isdecimal() for index in indices) and not is_range:
        raise CorpusError(f"the header of {path} looks like data, {names[:20]}{NO_HEADER_HINT}")


def _infer_headerless_layout(path: str, head: list[str], columns: Sequence[ColumnKey]) -> Layout:
    """The delimiter is a tab, else whichever gives the first row the most cells, else a space."""
    line = next((line for line in head if line.strip()), "")
    widths = {delimiter: len(split_row(line, delimiter)) for delimiter in DELIMITERS + "|"}
    delimiter = "\t" if widths["\t"] > 1 else max(widths, key=widths.__getitem__)
    if widths[delimiter] == 1 and list(columns) != [1]:
        delimiter = " "
    names = [""] * len(split_row(line, delimiter))
    if len(names) == 1 and list(columns) != [1]:
        raise CorpusError(
            f"{path} has no tab, comma, semicolon, | or space in its first row, "
            f"{line.strip()[:60]!r}: replace its delimiter with one of those"
        )
    return Layout(delimiter, names, resolve_columns(path, columns, names), 0)


def _escape_literal_quotes(block: str, delimiter: str, width: int, is_last: bool) -> str | int:
    """Quote each cell that starts with a quote but is not a quoted cell, such as `"Jaws" is good`.

    TSV is often written with no quoting, so there an unclosed quote is literal too, and so are two
    that pair up across complete rows. Otherwise an unclosed quote's offset is returned.
    """
    if '"' not in block:
        return block
    separator, is_tsv = re.escape(delimiter) + r"\n", delimiter == "\t"
    well_formed = re.compile(
        rf'(?:[^"]++|(?<=[^{separator}])"|"(?:[^"{r"\n" * is_tsv}]++|"")*+"(?=[{separator}]))*+'
    )
    cell_end = re.compile(f"[{separator}]")
    parts, copied, offset = [], 0, 0
    while (start := _match_end(well_formed, block, offset)) < len(block):
        quoted = _QUOTED_TEXT.match(block, start)
        if not (quoted or is_last) or not (is_tsv or (quoted and "\n" not in quoted[0])):
            return start
        if quoted and block[quoted.end()] in delimiter + "\n":  # a TSV cell of several lines
            line_start, offset = block.rfind("\n", 0, start) + 1, quoted.end()
            lines = block[line_start : block.index("\n", offset)].split("\n")
            are_rows = lines[0].count("\t") == lines[-1].count("\t") == width - 1 > 0
            if not are_rows or lines[-1].startswith("\t"):  # an indented line is no row
                continue
        offset = _match_end(cell_end, block, start) - 1
        parts += [block[copied:start], '"', block[start:offset].replace('"', '""'), '"']
        copied = offset
    return "".join([*parts, block[copied:]])


def _match_end(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.search(text, offset)
    return match.end() if match else len(text)


def _parse_block(
    path: str, block: str, layout: Layout, line_number: int, verbatim: bool
) -> list[pa.Array]:
    """Rows may have extra empty cells, or lack cells after the selected columns."""
    arrays, ragged_widths = _parse_csv(block, layout, verbatim=verbatim)
    if ragged_widths:
        delimiter, width, rows = layout.delimiter, len(layout.names), []
        escaped = re.escape(delimiter)
        for row in re.findall(rf'((?:[^"\n]++|(?<=[^{escaped}\n])"|"(?:[^"]++|"")*+")*+)\n', block):
            cell_count = ragged_widths.get(row, width)
            trimmed = row.rstrip(delimiter + " ")
            filled_count = cell_count - row.count(delimiter, len(trimmed))
            if cell_count == width:
                rows.append(row)
            elif trimmed.strip() and (filled_count > width or cell_count <= max(layout.indices)):
                raise CorpusError(
                    f"{path}, line {line_number}: expected {width} cells, got {cell_count}: "
                    f"enclose cells that contain {delimiter!r} or a line break in quotes"
                )
            elif trimmed.strip() or delimiter in row:
                rows.append(trimmed + delimiter * (width - filled_count))
            line_number += row.count("\n") + 1
        arrays, _ = _parse_csv("\n".join([*rows, ""]) or "\n", layout, verbatim=verbatim)
    return arrays if len(arrays[0]) else []


def _parse_csv(
    block: str, layout: Layout, *, verbatim: bool
) -> tuple[list[pa.Array], dict[str, int]]:
    """The selected columns, and the cell count of each skipped row of another width."""
    from pyarrow import csv

    ragged_widths = {}

    def skip_row(row: csv.InvalidRow) -> str:
        ragged_widths[row.text] = row.actual_columns
        return "skip"

    data, names = block.encode(), [*map(str, range(len(layout.names)))]
    selected = [names[index] for index in layout.indices]
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(
            use_threads=False, block_size=min(len(data) + 1, 2**30), column_names=names
        ),
        csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=skip_row,
        ),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(selected, pa.large_string()),
            include_columns=[*dict.fromkeys(selected)],
            null_values=NULL_MARKERS,
            strings_can_be_null=not verbatim,
            quoted_strings_can_be_null=False,
        ),
    )
    return [table[name].combine_chunks() for name in selected], ragged_widths


def _clean_cells(arrays: list[pa.Array], layout: Layout) -> list[pa.Array]:
    """Trim whitespace, and set padded null markers and repeated headers to null."""
    cleaned = []
    for array in arrays:
        trimmed = pc.utf8_trim_whitespace(array)
        if (is_padded := pc.not_equal(trimmed, array)).true_count:
            is_null = pc.and_(is_padded, pc.is_in(trimmed, pa.array(NULL_MARKERS)))
            trimmed = pc.if_else(is_null, None, trimmed)
        cleaned.append(trimmed)
    names = [layout.names[index] for index in layout.indices]
    if all(map(str.isdecimal, names)):  # pandas's default names, which may also be values
        return cleaned
    matches = map(pc.equal, cleaned, names)
    is_header = functools.reduce(pc.and_, matches).fill_null(False)
    return [pc.if_else(is_header, None, c) for c in cleaned] if is_header.true_count else cleaned
