"""The table reader on delimited text, and on data frames."""

import csv
import io

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from pyarrow import parquet

from w2v_xp import CorpusError
from w2v_xp.io.tables import delimited
from w2v_xp.io.tables.reader import is_table, read_cells, read_table, to_list


def read_rows(source, columns, **options):
    batches = read_table(source, columns, **options)
    return [list(row) for b in batches for row in zip(*map(to_list, b.columns), strict=True)]


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.text('aé ",;\t\n', max_size=5), min_size=2, max_size=2), max_size=9),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 40),
)
def test_csv_round_trip_across_blocks(tmp_path, rows, delimiter, quoting, block_size):
    rows = [[str(index), *row] for index, row in enumerate(rows)]
    if delimiter == "\t":  # see test_columns for tabs and line breaks in one cell
        rows = [
            [cell.replace("\t", "") if "\n" in "".join(row) else cell for cell in row]
            for row in rows
        ]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["id", "a", "b"], *rows])
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block_size)
        patch.setattr(delimited, "HEADER_SEARCH_LINES", 1)
        assert read_rows(tmp_path / "t.csv", ["id", "a", "b"], verbatim=True) == rows


@given(st.lists(st.from_regex(r'[a" ,]{0,3}a[a" ,]{0,3}', fullmatch=True), min_size=1))
def test_unquoted_tsv_keeps_every_row(tmp_path, cells):
    cells = [cell for cell in cells if not (cell.startswith('"') and cell.endswith('"'))]
    lines = (f"{index}\t{cell}\n" for index, cell in enumerate(cells))
    (tmp_path / "t.tsv").write_text("id\ttext\n" + "".join(lines))
    assert list(read_cells(tmp_path / "t.tsv", "text")) == cells


def test_ragged_rows_are_read_if_no_cell_is_lost(tmp_path):
    (tmp_path / "t.csv").write_text('a,b,c\n1,"x,\ny"\n \n2,z,w,, \n3,,,\n4,v,u\n')
    expected = [["1", "x,\ny"], ["2", "z"], ["3", ""], ["4", "v"]]
    assert read_rows(tmp_path / "t.csv", ["a", 2], verbatim=True) == expected
    with pytest.raises(CorpusError, match="line 2: expected 3 cells, got 2"):
        read_rows(tmp_path / "t.csv", ["c"])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pa.table])
def test_frame_columns_by_name_and_by_number(make_frame):
    frame = make_frame({"a": [1, 2], "b": ["x", None]})
    assert read_rows(frame, ["B", 1]) == [["x", 1], [None, 2]]


def test_parquet_is_recognized_without_a_suffix(tmp_path):
    parquet.write_table(pa.table({"a": [1]}), tmp_path / "000000_0")
    (tmp_path / "genes").write_text("PAR1 is a receptor")
    assert is_table(str(tmp_path / "000000_0")) and not is_table(str(tmp_path / "genes"))
    assert list(read_cells(tmp_path / "000000_0", "a")) == [1]


def test_a_column_in_the_file_overrides_a_partition(tmp_path):
    (tmp_path / "a=9" / "b=x%2Fy").mkdir(parents=True)
    (tmp_path / "a=9" / "b=x%2Fy" / "t.csv").write_text("a,c\n1,2\n")
    assert read_rows(tmp_path / "a=9" / "b=x%2Fy" / "t.csv", ["b", "a"]) == [["x/y", "1"]]


def test_a_row_that_equals_numeric_column_names_is_kept(tmp_path):
    (path := tmp_path / "log.csv").write_text(",0,1\n0,0,1\n1,0,2\n")
    (batch,) = read_table(path, ["0", "1"])
    assert [column.to_pylist() for column in batch.columns] == [["0", "0"], ["1", "2"]]


def test_none_is_null_unless_it_is_quoted(tmp_path):
    (path := tmp_path / "log.csv").write_text('user,item\n1,None\n1,"None"\n')
    (batch,) = read_table(path, ["item"])
    assert batch.columns[0].to_pylist() == [None, "None"]


def test_an_unknown_delimiter_is_named(tmp_path):
    (path := tmp_path / "ratings.dat").write_text("1::5::3\n")
    with pytest.raises(CorpusError, match=r"no tab, .* '1::5::3': replace its delimiter"):
        list(read_table(path, [2], header=False))


def test_a_parquet_type_that_arrow_lacks_gets_a_remedy(tmp_path):
    frame = pl.DataFrame({"item": ["x"], "hash": pl.Series([1], dtype=pl.Int128)})
    frame.write_parquet(path := tmp_path / "log.parquet")
    with pytest.raises(CorpusError, match="scan_parquet"):
        list(read_table(path, ["item"]))
    (batch,) = read_table(pl.scan_parquet(path), ["item"])
    assert batch.columns[0].to_pylist() == ["x"]
