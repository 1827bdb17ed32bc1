import datetime
import hashlib
import itertools
import random
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from w2v_xp import CorpusError, EventLog, OptionError, Word2Vec
from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.corpus.events import log as event_log, sorting
from w2v_xp.corpus.events.sessions import compute_group_limit
from w2v_xp.corpus.readers.token_chunks import iterate_sentences
from w2v_xp.io.tables import delimited, reader

pytest.importorskip("duckdb")

LOG = pd.DataFrame(
    {
        "user": ["ann", "bo", "ann", "ann", "bo"],
        "item": [3, 4, 1, 2, 5],
        "time": pd.to_datetime(
            [f"2024-03-01 {time}" for time in ("11:00", "09:00", "09:59", "10:29", "09:10")]
        ),
    }
)
SESSIONS = [[1, 2], [3], [4, 5]]
WRITERS = {
    "log.parquet": lambda frame, path: frame.to_parquet(path),
    "log.csv": lambda frame, path: frame.to_csv(path),
    "log.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "log.jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


def read_sessions(source, gap="30m", **options):
    return sorted(
        EventLog(source, "item", group_by="user", order_by="time", session_gap=gap, **options)
    )


@pytest.fixture
def write_log(tmp_path):
    def write_file(text, name="log.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_file


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), unique=True, min_size=1),
    st.none() | st.integers(0, 9),
    st.integers(3, 9),
)
def test_groups_are_sorted_and_split_like_a_reference_implementation(rows, gap, batch):
    expected = []
    for _, group in itertools.groupby(sorted(rows), lambda row: row[0]):
        previous = None
        for user, time in group:
            if previous is None or (gap is not None and time - previous > gap):
                expected.append([])
            expected[-1].append(100 * user + time)
            previous = time
    table = pa.Table.from_pylist([{"user": u, "time": t, "item": 100 * u + t} for u, t in rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_log, "CHUNK_EVENTS", batch)
        patch.setattr(reader, "BATCH_ROWS", 3 * batch)
        assert read_sessions(table, gap) == expected


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_corpus(name, tmp_path):
    WRITERS[name](LOG, tmp_path / name)
    assert read_sessions(tmp_path / name) == read_sessions(LOG) == SESSIONS
    baskets = (list(EventLog(each, "item", group_by="user")) for each in (tmp_path / name, LOG))
    assert next(baskets) == next(baskets)


def test_baskets_are_shuffled_whatever_the_order_of_the_rows():
    rows = [{"basket": basket, "item": item} for basket in range(200) for item in range(8)]
    baskets = list(EventLog(pa.Table.from_pylist(rows), "item", group_by="basket"))
    random.Random(0).shuffle(rows)
    log = EventLog(pa.Table.from_pylist(rows), "item", group_by="basket")
    assert list(log) == baskets
    assert all(sorted(basket) == list(range(8)) for basket in baskets)
    assert len(set(map(tuple, baskets))) > 190
    shards = [list(iterate_sentences(log.iterate_chunks(1, (rank, 3)))) for rank in range(3)]
    assert all(shards) and list(itertools.chain(*shards)) == baskets


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("7 -8 0", [7, -8, 0]),
        ("7.0 10.0", [7, 10]),
        ("12.00 12 -3.000", [12, 12, -3]),
        ("7 8 007", ["7", "8", "007"]),
        ("12.0 12 A7", ["12", "12", "A7"]),
        ('7 "NA" 1e3', ["7", "NA", "1e3"]),
        (f"{2**70} 1 2", [2**70, 1, 2]),
    ],
)
def test_ids_in_a_csv_are_integers_only_if_all_are(write_log, cells, expected):
    rows = [f"user,time,item\nu,{time},{cell}\n" for time, cell in enumerate(cells.split())]
    assert read_sessions([write_log(row, f"{i}.csv") for i, row in enumerate(rows)], None) == [
        expected
    ]


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (["7", "8"], ["7", "8"]),
        ([7.0, 8.0], [7, 8]),
        ([Decimal("0E-10"), Decimal("12.00")], [0, 12]),
        ([7, "A8"], ["7", "A8"]),
        (pd.Categorical([7, 8]), [7, 8]),
    ],
)
def test_typed_ids_keep_their_type(items, expected):
    frame = pd.DataFrame({"user": 1, "time": [1, 2], "item": items, "other": [{}, object()]})
    (actual,) = read_sessions(frame, None)
    assert actual == expected and type(actual[0]) is type(expected[0])


@pytest.mark.parametrize(
    ("times", "gap"),
    [
        (["9", "10", "2000"], "30m"),
        (["0.1", "0.4", "0.75"], 0.3),
        ([1_700_000_000_000_000_001 + step for step in (0, 1, 3)], "1"),
        (["2024-03-01", "2024-03-02", "2024-03-04"], "1d"),
        (["2024/03/01 09:00", "2024/03/01 09:01", "2024/03/01 10:00"], "1 min"),
        (["2024-03-01T12:00+03:00", "2024-03-01T09:10Z", "2024-03-01 11:00:00.5 UTC"], "1h"),
        ([datetime.date(2024, 3, day) for day in (1, 2, 4)], datetime.timedelta(1)),
        (pd.to_datetime([1, 2, 4], unit="ms", utc=True), "0.001s"),
    ],
)
def test_times_of_every_type(times, gap):
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3], "time": times})[::-1]
    assert read_sessions(frame, gap) == [[1, 2], [3]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,01/02/2024", r"row 1: column 'time' holds '01/02/2024'.*ISO"),
        ("a,1,2024-02-01\na,2,2024-02-02\na,3,01-02-03", r"row 3: column 'time'.*ISO"),
        ("a,1,2024-02-01 10:00Z\na,2,2024-02-01 10:00", r"row 2: .*not a date with a time zone"),
        ("a,1,5\na,2,2024-02-01", "row 2: column 'time'"),
        ("a,1,5\na,2,inf", "row 2: .* not a valid time"),
        ("a,1,5\n,,\na,,6", "row 3: column 'item' has no value"),
        ("a,1,5\nNULL,2,6", "row 2: column 'user' has no value"),
        ("a,1,5\na,2, ", "row 2: column 'time' has no value"),
        ("a,1,1700000000000", "too large to be seconds"),
        ("a,1,5\na,2,6,7", "line 3: expected 3 cells, got 4"),
    ],
)
def test_an_ambiguous_value_is_rejected_by_its_row(write_log, rows, message):
    with pytest.raises(CorpusError, match=message):
        read_sessions(write_log(f"user,item,time\n{rows}\n"))


def test_rows_are_counted_across_batches(write_log, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 2)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    with pytest.raises(CorpusError, match="the data frame, row 5: column 'item' has no value"):
        read_sessions(LOG.assign(item=[1, 2, 3, 4, None]))
    rows = "".join(f'u,"two\nlines",{time}\n' for time in range(200))
    with pytest.raises(CorpusError, match="row 201: column 'item'"):
        read_sessions(write_log(f"user,item,time\n{rows}u,,0"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_as_a_spreadsheet_saves_it(write_log, encoding):
    text = 'Sales;;\r\n\r\nUser;Item; Time\r\nu;"é;1";2\r\n;;\r\nu; b ;1\r\n \r\n'
    path = write_log(text, encoding=encoding)
    assert read_sessions(path, None, encoding=encoding.removesuffix("-sig")) == [["b", "é;1"]]


def test_column_names_are_only_names():
    names = {"user": 'a"; DROP TABLE events; --', "item": "item FROM x", "time": "1+1"}
    frame = LOG.rename(columns=names).assign(day=[1, 1, 2, 2, 1])
    log = EventLog(frame, names["item"], group_by=[names["user"], "day"], order_by="1+1")
    assert sorted(log) == SESSIONS
    with pytest.raises(CorpusError, match=r"no column 'item': choose from .*item FROM x"):
        read_sessions(frame)


@pytest.mark.parametrize("gap", ["30 parsecs", "-1m", -1, float("nan"), "30"])
def test_an_ambiguous_gap_is_rejected(gap):
    with pytest.raises(OptionError, match="30m"):
        read_sessions(LOG, gap)


def test_numbers_that_may_be_days_are_not_taken_for_seconds():
    frame = LOG.assign(time=[45352.9, 45351.0, 45350.1, 45350.2, 45351.3])  # a spreadsheet's dates
    with pytest.raises(OptionError, match="plain number"):
        read_sessions(frame, "12h")
    assert read_sessions(frame, 0.5) == SESSIONS


def test_a_sort_that_spills_gives_the_same_groups(monkeypatch):
    monkeypatch.setattr(sorting, "SORT_MEMORY", "80MB")
    times = np.random.default_rng(0).permutation(2_000_000)  # about 110 MB in DuckDB
    log = pa.table({"user": times // 8, "item": times % 8, "time": times})
    scanned = scan_corpus(EventLog(log, "item", group_by="user", order_by="time"), 1)
    assert scanned.raw_vocabulary.keys == list(range(8))
    assert (scanned.file.map_to_array().reshape(250_000, 9) == [*range(8), -1]).all()


def test_a_gap_needs_times():
    with pytest.raises(OptionError, match="order_by"):
        EventLog(LOG, "item", group_by="user", session_gap="1h")


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("a.tsv", '1\t1\t"Weird\n1\t2\tb\n1\t3\t12"\n', [['"Weird', "b", '12"']]),
        ("a.csv", '1,1,"a\nb"\n\n1,2,"NA"\n', [["a\nb", "NA"]]),
        ("a.csv", "1,1,5,\n1,2,6,\n", [[5, 6]]),
        ("a.csv", "1,1,5\nuser,time,item\n1.0,2,6\n", [[5, 6]]),
        ("a.csv", "1,2024/3/1 10:00,6\n1,2024-03-1 9:59,5\n1,2024/3/2,7\n", [[5, 6], [7]]),
        ("a.csv", "1,2024-03-01 09:40:00 UTC,6\n1,2024-03-01 10:30:00.5 +0100,5\n", [[5, 6]]),
    ],
)
def test_irregular_logs_keep_every_event(write_log, name, rows, expected):
    header = "user\ttime\titem\n" if name == "a.tsv" else "user,time,item\n"
    assert (
        read_sessions(write_log(header + rows, name), "30m" if "2024" in rows else None) == expected
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('1,1,a\n1,2,"Weird\n1,3,b\n', "line 3: unclosed quote"),
        ("1,1,a\n1,2,1.23457E+12\n", "row 2: column 'item' .* rounded"),
        ("1,1.70929E+12,a\n", "row 1: column 'time' .* rounded"),
        ("1,20231231,a\n1,20240101,b\n", "look like dates"),
        ("1,45352.1,a\n1,45352.9,b\n", "may not be seconds"),
        ("1,1,#REF!\n", "row 1: column 'item' has no value"),
        ("1, 5, NULL\n", "row 1: column 'item' has no value"),
        ("1,1,1.2345678901234568e+18\n", "row 1: column 'item' .* rounded"),
        ("1.2345678901234568E18,1,a\n", "row 1: column 'user' .* rounded"),
        (f"1,1,a\n1,2,{2**53}.0\n", "row 2: column 'item' .* rounded"),
        ("1,42000,a\n1,45352.9,b\n", "may not be seconds"),
        ("1,2024030109,a\n1,2024030211,b\n", "look like dates.*'%Y%m%d%H'"),
        (",1,a\n", "row 1: column 'user' has no value.*--skip-missing-group"),
        ("1,12/1/2010 8:26,a\n", "row 1: column 'time'.*--time-format"),
    ],
)
def test_a_log_that_would_be_misread_is_rejected(write_log, rows, message):
    with pytest.raises((CorpusError, OptionError), match=message):
        read_sessions(write_log("user,time,item\n" + rows))


def test_python_objects_in_a_frame_keep_their_meaning():
    day, hour = datetime.date(2024, 1, 1), lambda h: datetime.datetime(2024, 1, 1, h)
    items = pd.Series([2**53 + 1, 7.0, 8], dtype=object)
    log = pd.DataFrame(
        {"user": uuid.UUID(int=2**127), "item": items, "time": [day, hour(3), hour(2)]}
    )
    assert read_sessions(log, np.timedelta64(90, "m")) == [[8, 7], [2**53 + 1]]
    log["time"] = [hour(1), hour(2), hour(3).replace(tzinfo=datetime.UTC)]
    with pytest.raises(CorpusError, match="row 3"):
        read_sessions(log)


def test_a_directory_that_spark_wrote(tmp_path):
    LOG[:2].to_parquet(tmp_path / "part-0.parquet")
    LOG[2:].to_parquet(tmp_path / "part-1.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "part-2.csv").touch()
    (tmp_path / "_temporary" / "0").mkdir(parents=True)
    LOG[2:].to_parquet(tmp_path / "_temporary" / "0" / "part-1.parquet")
    assert read_sessions(tmp_path) == SESSIONS


def test_codes_with_fractions_keep_their_zeros(write_log):
    path = write_log("user,time,item\nu,1,250.00\nu,2,250.01\nu,3,250\n", "codes.csv")
    assert read_sessions(path, None) == [["250.00", "250.01", "250"]]


def test_repeated_items_are_shuffled_independently_of_batches(monkeypatch):
    table = pa.table({"basket": np.arange(300).repeat(18), "item": list("abc") * 6 * 300})
    baskets = list(EventLog(table, "item", group_by="basket"))
    assert all(sorted(basket) == sorted("abc" * 6) for basket in baskets)
    repeats = [a == b for basket in baskets for a, b in itertools.pairwise(basket)]
    assert np.mean(repeats) == pytest.approx(5 / 17, abs=0.02)  # as in a uniform permutation
    monkeypatch.setattr(event_log, "CHUNK_EVENTS", 13)
    assert list(EventLog(table[::-1], "item", group_by="basket")) == baskets


def test_groups_are_ordered_by_a_version_independent_hash():
    users = [*map(str, range(50))]
    groups = EventLog(pa.table({"user": users, "item": users}), "item", group_by="user")
    users.sort(key=lambda user: int.from_bytes(hashlib.md5(user.encode()).digest(), "little"))
    assert list(groups) == [[user] for user in users]


@pytest.mark.parametrize(("dtype", "limit"), [("f4", 2**24), ("f8", 2**53), (object, 2**53)])
def test_float_ids_are_rejected_where_they_are_inexact(dtype, limit):
    frame = pd.DataFrame({"user": 1, "time": [1, 2], "item": np.array([1.0, limit - 1], dtype)})
    assert read_sessions(frame, None) == [[1, limit - 1]]
    frame["item"] = np.array([1.0, float(limit + 1)], dtype)
    with pytest.raises(CorpusError, match=r"row 2: column 'item' .* rounded"):
        read_sessions(frame, None)


def test_seconds_mixed_with_milliseconds_are_rejected():
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3], "time": [0, 1709280000000, 1709280060]})
    with pytest.raises(CorpusError, match="mix Unix times in s and ms"):
        read_sessions(frame, None)
    counters = frame.assign(time=[2 * 10**9, 10**11, 10**12])
    assert read_sessions(counters, None) == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        (["12/1/2010 8:26", "12/1/2010 9:05", "1/2/2011 10:00"], "%m/%d/%Y %H:%M"),
        ([2024022923, 2024030100, 2024030109], "%Y%m%d%H"),
    ],
)
def test_time_format(times, time_format):
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3], "time": times})[::-1]
    assert read_sessions(frame, "1h", time_format=time_format) == [[1, 2], [3]]
    with pytest.raises(CorpusError, match=r"row 1: .* not a time in the format '%d\.%m\.%Y'"):
        read_sessions(frame, time_format="%d.%m.%Y")


def test_events_with_no_group_can_be_skipped(write_log, caplog):
    path = write_log("user,time,item\n1,1,5\n,2,6\n,,\nNA,3,\n1,4,7\n")
    assert read_sessions(path, None, skip_missing_group=True) == [[5, 7]]
    assert "skipped 2 events" in caplog.text


@pytest.mark.parametrize("delimiter", "\t,;| ")
def test_a_log_with_no_header_is_read_by_column_number(write_log, delimiter):
    path = write_log("2 1 3 20\n2 5 4 10\n7 6 1 30\n".replace(" ", delimiter), "u.data")
    assert sorted(EventLog(path, "2", group_by=1, order_by=4, header=False)) == [[5, 1], [6]]
    with pytest.raises(CorpusError, match="--no-header"):
        list(EventLog(path, "2", group_by="1"))
    with pytest.raises(CorpusError, match="no column 0: choose from the numbers 1 to 4"):
        list(EventLog(path, 1, group_by=0, header=False))


@pytest.mark.parametrize("partitions", [["user"], ["item"], ["item", "user"]])
def test_hive_partitions_are_columns(tmp_path, partitions):
    LOG.replace("ann", "a/n n").to_parquet(tmp_path, partition_cols=partitions)
    for path in list(tmp_path.rglob("*.parquet")):
        path.rename(path.with_suffix(""))  # as Hive names its files
    assert read_sessions(tmp_path) == SESSIONS


@pytest.mark.parametrize("dtype", [pa.binary(), pa.binary(16), pa.uuid()])
def test_binary_uuids(dtype):
    ids = [uuid.UUID(int=2**127 + index) for index in range(2)]
    column = pa.array([each.bytes for each in ids], dtype)
    table = pa.table({"user": column.take([0, 0]), "item": column, "time": [1, 2]})
    assert read_sessions(table, None) == [[*map(str, ids)]]


@pytest.mark.parametrize("is_lazy", [False, True])
def test_polars_frames(is_lazy):
    pl = pytest.importorskip("polars")
    frame = pl.from_pandas(LOG).with_columns(unused=pl.lit(2**127 - 1, pl.Int128))
    for dtype in pl.Categorical, pl.Enum(["ann", "bo"]):
        typed = frame.cast({"user": dtype, "item": pl.Int128})
        assert read_sessions(typed.lazy() if is_lazy else typed) == SESSIONS


def test_a_crawler_is_limited_and_reported(caplog, monkeypatch):
    monkeypatch.setattr(event_log, "CHUNK_EVENTS", 7000)
    users = np.append(np.arange(2000).repeat(30), np.full(60_000, -1))
    table = pa.table({"user": users, "item": np.arange(120_000), "time": np.arange(120_000)})
    *ordinary, crawler = read_sessions(table, None)
    assert ordinary == np.arange(60_000).reshape(2000, 30).tolist()
    assert crawler == list(range(120_000 - 1194, 120_000))  # 2% of the events outside the top 10
    assert "skips 58,806 of 120,000 events" in caplog.text
    log = EventLog(table, "item", group_by="user", order_by="time")
    shards = [iterate_sentences(log.iterate_chunks(1, (rank, 2))) for rank in range(2)]
    assert sorted(itertools.chain(*shards)) == [*ordinary, crawler]
    assert len(read_sessions(table, None, max_group_events=0)[-1]) == 60_000


def test_an_explicit_group_limit_keeps_the_last_events():
    assert read_sessions(LOG, None, max_group_events=2) == [[2, 3], [4, 5]]
    with pytest.raises(OptionError, match="max_group_events"):
        read_sessions(LOG, max_group_events=-1)


@pytest.mark.parametrize("group_count", [5, 100, 100_000])
def test_heavy_tailed_logs_are_not_limited(group_count):
    sizes = np.sort(np.random.default_rng(0).lognormal(4, 1.2, group_count).astype(int))[::-1]
    assert compute_group_limit(sizes[:20].tolist(), sizes.sum()) >= sizes[0]


def test_nan_among_mixed_json_ids_is_missing(write_log):
    lines = (f'{{"user": 1, "time": 1, "item": {item}}}\n' for item in ("7", '"A7"', "NaN"))
    with pytest.raises(CorpusError, match="row 3: column 'item' has no value"):
        read_sessions(write_log("".join(lines), "log.jsonl"), None)


@pytest.mark.parametrize("is_text_first", [False, True])
def test_one_text_id_does_not_duplicate_keys_in_an_update(write_log, is_text_first):
    paths = [write_log("user,item\n1,42\n1,7\n"), write_log("user,item\n1,42\n1,A7\n", "b.csv")]
    logs = [EventLog(path, "item", group_by="user") for path in paths]
    first, second = logs[::-1] if is_text_first else logs
    model = Word2Vec(min_count=1, vector_size=4)
    model.build_vocab(first)
    model.build_vocab(second, update=True)
    assert sorted(map(str, model.wv.index_to_key)) == ["42", "7", "A7"]
    assert model.wv.get_vecattr("42" if is_text_first else 42, "count") == 2
