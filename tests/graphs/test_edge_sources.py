"""Every form of the same edges gives the same graph, and bad rows are named."""

import gzip
import json

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse
from scipy.io import mmwrite

from w2v_xp import CorpusError, RandomWalks, Word2Vec
from w2v_xp.graphs.graph import NODE_BITS, NODE_MASK
from w2v_xp.io import edge_lists

ROWS = [(0, 1, 2.0), (1, 2, 0.5), (2, 0, 1.0), (2, 3, 1.0)]
WEIGHTED = {(u, v): weight for u, v, weight in ROWS}
UNWEIGHTED = dict.fromkeys(WEIGHTED, 1)
NAMES = ["source", "target", "weight"]


def read_edges(source, directed=True, **keywords):
    graph = RandomWalks(source, directed=directed, **keywords).graph
    weights = [1] * len(graph.edges) if graph.weights is None else graph.weights.tolist()
    return {
        (graph.nodes[edge >> NODE_BITS], graph.nodes[edge & NODE_MASK]): weight
        for edge, weight in zip(graph.edges.tolist(), weights, strict=True)
    }


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, **keywords):
        (path := tmp_path / "edges.txt").write_bytes(text.encode())
        return read_edges(path, **keywords)

    return write_and_read


@pytest.mark.parametrize("block_size", [2**23, 40])
@pytest.mark.parametrize(
    ("head", "row", "expected"),
    [
        ("", "{} {}\n", UNWEIGHTED),
        ("", "  {}   {}  {}\r\n", WEIGHTED),
        ("# Nodes: 4\n#From\tTo\n", "{}\t{}\n\n# comment\n", UNWEIGHTED),
        ("% sym\n", "{} {} {} 1700000000\n", WEIGHTED),
        ("", "{} {} # comment\n", UNWEIGHTED),
        ("", "{} {} {{}}\n", UNWEIGHTED),
        ("", "{} {} {{'a': 1, 'weight': {}}}\n", WEIGHTED),
        ("", "{}.0,{}.0,\n", UNWEIGHTED),
        ("\ufeffsep=;\nMy graph;;\n;;\nFrom;To;Weight\n", "{};{};{}\n", WEIGHTED),
        ("citing cited\n", "{} {}\n", UNWEIGHTED),
        ("Weight,Target,Source\n", "{2}, {1}, {0}\n", WEIGHTED),
        ("a|b|time\n", "{}|{}|{}\n", UNWEIGHTED),
        ('"","a","b","weight"\n', '"9","{}","{}",{}\n', WEIGHTED),
        ("", "source,target\n{},{}\n", UNWEIGHTED),
        ("", "{},{} # comment, with a comma\n", UNWEIGHTED),
        ("", "{},{},{{}}\n", UNWEIGHTED),
        ("", "{} {} {{'weight': np.float64({})}}\n", WEIGHTED),
        ("", "{:.18e} {:.18e} {:.18e}\n", WEIGHTED),
        (",0,1,2\n", "9,{},{},{}\n", WEIGHTED),
        ("V1,V2,V3\n", "{},{},{}\n", WEIGHTED),
        ("id,a,b\n", "9,{},{}\n", UNWEIGHTED),
        ("start,end,count,source,target,weight\n", "7,8,9,{},{},{}\n", WEIGHTED),
    ],
)
def test_text_forms(read_text, monkeypatch, head, row, expected, block_size):
    monkeypatch.setattr(edge_lists, "BLOCK_CHARACTERS", block_size)
    assert read_text(head + "".join(row.format(*values) for values in ROWS)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("007 7\n7 1\n", [("007", "7"), ("7", "1")]),
        ("New York\tSan José\n", [("New York", "San José")]),
        ('"a, b",c\n"NA","say ""x"""\n', [("NA", 'say "x"'), ("a, b", "c")]),
        ('"a b"  c\nc d\n', [("a b", "c"), ("c", "d")]),
        ("# tags\n#a #b\n#b #c\n", [("#a", "#b"), ("#b", "#c")]),
        ("node1 node2\nnode1 node2\nnode2 node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("node1 node2\nnode3 node4\n", [("node1", "node2"), ("node3", "node4")]),
        ("protein1 protein2\nx y\n", [("x", "y")]),
        ("a b\n1 2\n2 a\n", [("1", "2"), ("2", "a"), ("a", "b")]),
        ("a,Room # 5\na,Room # 6\n", [("a", "Room # 5"), ("a", "Room # 6")]),
        ("Issue # 5\ta\t# comment\n", [("Issue # 5", "a")]),
        ("start end\nend x\nx start\n", [("end", "x"), ("start", "end"), ("x", "start")]),
        ("source,target\nsource,a\n", [("source", "a")]),
        ("0,1\na,b\n", [("a", "b")]),
        ("V1,V2\na,b\n", [("a", "b")]),
        (f"{2**64} -1\n", [(str(2**64), "-1")]),
    ],
)
def test_ids_are_kept_as_written(read_text, text, expected):
    assert list(read_text(text)) == expected


def test_an_ambiguous_header_is_reported_and_can_be_specified(read_text, caplog):
    text = "fan,idol\nann,bob\nbob,cy\n"
    assert ("fan", "idol") in read_text(text)
    assert "if that is a header" in caplog.text
    assert list(read_text(text, header=True)) == [("ann", "bob"), ("bob", "cy")]
    assert list(read_text(text, columns=["idol", "fan"])) == [("bob", "ann"), ("cy", "bob")]
    assert list(read_text("from to\na b\n", header=False)) == [("a", "b"), ("from", "to")]
    assert list(read_text("a likes b\n", columns=[1, 3])) == [("a", "b")]


def test_the_suggested_columns_resolve_an_ambiguous_file(read_text):
    timed = "1 2 1082040961\n2 3 1082155839\n"
    assert read_text(timed, columns=[1, 2, 3]) == {(1, 2): 1082040961, (2, 3): 1082155839}
    for text in timed, "1 2\n2 3 4\n":
        assert read_text(text, columns=[1, 2]) == {(1, 2): 1, (2, 3): 1}
    assert list(read_text("user,item\n1,2\n2,3\n", columns=["user", "item"])) == [(1, 2), (2, 3)]


def test_the_row_below_a_header_is_not_reported_as_one(read_text, caplog):
    assert len(read_text("source,target\na,b\nc,d\n")) == 2
    assert "if that is a header" not in caplog.text


def test_edge_views_and_dicts_keep_their_edges_and_weights():
    graph = nx.MultiDiGraph([*WEIGHTED, (0, 1)])
    assert read_edges(graph.edges) == UNWEIGHTED
    (graph := nx.MultiDiGraph()).add_weighted_edges_from(ROWS)
    for source in graph.edges, graph.edges(data=True), WEIGHTED:
        assert read_edges(source) == WEIGHTED


def test_a_graph_in_another_form_gets_a_remedy(tmp_path):
    nx.write_graphml(graph := nx.path_graph(3), tmp_path / "g.graphml")
    with pytest.raises(CorpusError, match="read it with NetworkX"):
        RandomWalks(tmp_path / "g.graphml")
    with pytest.raises(CorpusError, match=r"RandomWalks\(graph\)"):
        Word2Vec(graph)


def test_a_comment_that_may_be_an_edge_is_reported(read_text, caplog):
    assert list(read_text("#title\n1 2\n# text\n#3 4\n")) == [(1, 2)]
    assert "line 4 was skipped as a comment" in caplog.text


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize(
    "rows",
    [
        [(163, node) for node in range(30, 0, -1)],
        [(node + 1, node, node) for node in range(3, 30)],
        np.array(ROWS),
        [(node, node + 1, node + 1.0) for node in range(30)],
    ],
)
def test_the_default_header_of_pandas_is_not_an_edge(read_text, rows, delimiter):
    assert read_text(pd.DataFrame(rows).to_csv(index=False, sep=delimiter)) == read_edges(rows)


def test_the_edge_0_1_is_kept(read_text, caplog):
    assert list(read_text("0,1\n3,4\n4,0\n")) == [(0, 1), (3, 4), (4, 0)]
    assert list(read_text("0,1\n0,1\n0,2\n", header=True)) == [(0, 1), (0, 2)]
    assert list(read_text("0,1\n3,4\n", header=False)) == [(0, 1), (3, 4)]
    assert "pandas" not in caplog.text
    assert list(read_text("0,1\n1,2\n")) == [(0, 1), (1, 2)]
    assert "if that is pandas's default header" in caplog.text


@pytest.mark.parametrize("block_size", [2**23, 26])
@pytest.mark.parametrize("counts", ["4 5", "5 4", "4 4 5", "# n m\n4 5"])
@pytest.mark.parametrize("row", ["{} {}\n", "{} {} 0.{}\n", "n{} n{}\n"])
def test_a_line_of_counts_is_not_an_edge(read_text, monkeypatch, counts, row, block_size):
    monkeypatch.setattr(edge_lists, "BLOCK_CHARACTERS", block_size)
    text = "".join(row.format(u, v, u) for u, v in [(1, 4), (2, 3), (3, 4), (4, 2), (1, 3)])
    assert read_text(f"{counts}\n{text}") == read_text(text)


def test_an_edge_that_resembles_counts_is_kept(read_text):
    assert list(read_text("9 8\n1 2\n2 3\n")) == [(1, 2), (2, 3), (9, 8)]
    with pytest.raises(CorpusError, match=r"line 1 may be an edge, or the numbers.*--no-header"):
        read_text(text := "4 3\n1 2\n2 3\n2 4\n")
    assert list(read_text(text, header=False)) == [(1, 2), (2, 3), (2, 4), (4, 3)]
    assert list(read_text("3 2\n2 1\n1 0\n")) == [(1, 0), (2, 1), (3, 2)]


@pytest.mark.parametrize("head", ["", "# tags and users\n", "source,target\n"])
@pytest.mark.parametrize(
    "text",
    ["#a,x\nx,y\ny,z\n", "#a,x\n#a,w\ny,z\n", "#a,x\n#b,y\n", "x,y\n#a,x\n", "%C3%81,x\nx,y\n"],
)
def test_a_row_that_starts_with_a_hashtag_is_an_edge(read_text, head, text):
    expected = read_edges([line.split(",") for line in text.split()])
    for delimiter in ", \t":
        assert read_text((head + text).replace(",", delimiter)) == expected


@pytest.mark.parametrize(
    "comment", ["#source target", "#From To", "#nodes: x", "#x z", "#a list of x", "#my graph"]
)
def test_a_comment_with_no_space_is_not_an_edge(read_text, caplog, comment):
    assert list(read_text(f"{comment}\nx y\ny z\n")) == [("x", "y"), ("y", "z")]
    assert ("line 1 was skipped" in caplog.text) == (comment in ("#x z", "#my graph"))
    assert list(read_text("#nodes 3\n1 2\n2 3\n")) == [(1, 2), (2, 3)]


@pytest.mark.parametrize("size", [3, 4])
@pytest.mark.parametrize(("weight", "diagonal"), [(1, 0), (1, 1), (7, 0), (0.5, 1)])
def test_a_small_adjacency_matrix_is_rejected(read_text, size, weight, diagonal):
    matrix = weight * nx.to_numpy_array(nx.path_graph(size)) + diagonal * np.eye(size)
    frame = pd.DataFrame(matrix)
    for source in matrix, matrix.tolist(), frame:
        with pytest.raises(CorpusError, match="adjacency matrix"):
            RandomWalks(source)
    for header, index in (False, False), (True, True):
        with pytest.raises(CorpusError, match="looks like an adjacency matrix"):
            read_text(frame.to_csv(header=header, index=index, float_format="%g"))


def test_a_square_edge_list_is_not_a_matrix(read_text):
    assert read_text("1 2 3\n2 3 1\n3 1 2\n") == {(1, 2): 3, (2, 3): 1, (3, 1): 2}
    text, expected = "0 1 1\n1 0 1\n1 1 1\n", [(0, 1), (1, 0), (1, 1)]
    assert list(read_text(text, columns=[1, 2, 3])) == expected
    assert list(read_text("source target weight\n" + text)) == expected


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.longdouble])
def test_a_matrix_may_have_any_real_dtype(dtype):
    assert read_edges(sparse.csr_array(np.array([[0, 1], [0, 0]], dtype))) == {(0, 1): 1}


def test_other_sources(tmp_path):
    frame, graph = pd.DataFrame(ROWS, columns=NAMES), nx.DiGraph()
    graph.add_weighted_edges_from(ROWS)
    matrix = nx.to_scipy_sparse_array(graph)
    frame.to_parquet(tmp_path / "e.parquet")
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    (tmp_path / "parts").mkdir()
    for index in 0, 2:
        text = frame[index : index + 2].to_csv()
        (tmp_path / "parts" / f"{index}.csv.gz").write_bytes(gzip.compress(text.encode()))
    sources = [tmp_path / name for name in ("e.parquet", "e.jsonl", "parts")]
    sources += [frame, frame[NAMES[::-1]], pd.DataFrame(ROWS), pl.from_pandas(frame).lazy()]
    sources += [pa.table(frame), ROWS, iter(ROWS), np.array(ROWS), graph]
    for source in [*sources, graph.edges(data="weight"), matrix, sparse.coo_matrix(matrix)]:
        edges = read_edges(source)
        assert edges == WEIGHTED and {type(node) for edge in edges for node in edge} == {int}
    for source in pa.table(frame), graph, matrix, ROWS:
        assert read_edges(source, columns=(1, 2)) == UNWEIGHTED
    mmwrite(tmp_path / "e.mtx", matrix)
    assert read_edges(tmp_path / "e.mtx") == {(u + 1, v + 1): w for u, v, w in ROWS}


def test_networkx_keeps_isolated_nodes_and_key_types():
    graph = nx.Graph([("a", 1, {"cost": 2}), (1, 1, {"cost": 3})])
    graph.add_node("alone")
    assert RandomWalks(graph).nodes == [1, "a", "alone"]
    expected = {(1, 1): 3, (1, "a"): 2, ("a", 1): 2}
    assert read_edges(graph, columns=(1, 2, "cost")) == expected


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2, st.integers(1, 4)), min_size=1, max_size=9))
def test_repeated_edges_are_merged(rows):
    expected = np.zeros((4, 4))
    for u, v, weight in rows:
        expected[u, v] += weight
    expected += np.where(np.eye(4), 0, expected.T) * (expected != expected.T).any()
    edges = read_edges(rows, directed=False)
    assert list(edges) == [*zip(*expected.nonzero(), strict=True)]
    weights = expected[expected > 0]
    assert list(edges.values()) == [*(weights if np.ptp(weights) else np.sign(weights))]
    assert read_edges([row[:2] for row in rows], directed=False) == dict.fromkeys(edges, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# c\n1 2 1\n\n2 3 -1\n", "line 4: the weight holds -1, but must be from 0"),
        ("a,b,weight\n1,2,1\n2,3,\n", "line 3: the weight is missing"),
        ("1 2 1\n2 3\n", "line 2: the weight is missing"),
        ("1 2 NaN\n2 3 1\n", "line 1: the weight is missing"),
        ("1 2 1\n2 3 inf\n", "line 2: the weight holds inf"),
        ("1;2;0,5\n", "line 1: the weight holds '0,5', which is not a number"),
        ("1 2\n2 3 1\n", "line 1: the weight is missing"),
        ("1 2\n" * 300 + "2 3 1\n", "line 301: expected 2 cells"),
        (
            "Rome New York\n",
            "line 1: the weight holds 'York'.* such as a space, needs double quotes",
        ),
        ("from to\nRome New York\n", "line 2: expected 2 cells.*' ' in double quotes"),
        ("1 2\n#N/A 3\n", "line 2: the source is missing"),
        ("1 2\n3\n", "line 2: the target is missing"),
        ("a,b\nNA,c\n", "line 2: the source is missing.*needs quotes"),
        ("1,2\n1.23457E+12,3\n", "line 2: the source .* may be rounded"),
        ("1 2 1082040961\n2 3 1082155839\n", "may be timestamps or weights"),
        ("0,1,0,0,1\n" * 5, "has 5 columns.*adjacency matrix"),
        ("1 2 3\n2 1 3 4 5 6\n", "has 6 columns.*adjacency list"),
        ("user_id,movie_id\n1,2\n2,3\n", "the id 2 is in both 'user_id' and 'movie_id'"),
        ('*Vertices 2\n1 "a"\n2 "b"\n', "read it with NetworkX"),
        ("# nothing\n", "the edge list is empty"),
        ("source,target\n", "the edge list is empty"),
        ("1 2 0\n", "no edge of positive weight"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named(read_text, text, message):
    with pytest.raises(CorpusError, match=message):
        read_text(text)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame([(1, 2, 1), (2, 3, None)], columns=NAMES), "row 2: the weight is missing"),
        ([(1, 2, 1), (2, 3, -2)], "row 2: the weight holds -2"),
        (sparse.csr_array([[0, 1], [-1, 0]]), "row 1: column 0 holds -1"),
        (sparse.csr_array([[0, 1], [np.nan, 0]]), "row 1: column 0 holds nan"),
        (sparse.csr_array([[0, 1j], [1, 0]]), r"complex128: pass abs\(matrix\)"),
        (sparse.csr_array((2, 3)), "must be square"),
        (nx.Graph([(1, 2, {"weight": 1}), (2, 3)]), r"edge \(2, 3\): .*'weight' is missing"),
        (nx.grid_2d_graph(2, 2), "relabel_nodes"),
        (np.ones((5, 5)), "csr_array"),
        (np.ones((2, 5)), "transpose"),
        ({1: [2, 3]}, r"networkx.Graph\(dict\)"),
        (nx.to_pandas_adjacency(nx.path_graph(5)), "adjacency matrix"),
        (pd.DataFrame({"user": [1, 2], "item": [2, 3]}), "the id 2 is in both"),
    ],
)
def test_a_bad_value_in_memory_is_named(source, message):
    with pytest.raises(CorpusError, match=message):
        RandomWalks(source)


@pytest.mark.parametrize(
    ("row", "is_edge_list"),
    [("{} {}", True), ("n{}\tn{}\t0.5", True), ("a{} b{} c", False), ("{} {} 3 4 5", False)],
)
def test_an_edge_list_that_is_read_as_text_is_reported(tmp_path, caplog, row, is_edge_list):
    lines = ["# a comment of several words", *(row.format(i, i + 1) for i in range(30))]
    (path := tmp_path / "corpus.txt").write_text("\n".join(lines))
    Word2Vec(min_count=1).build_vocab(corpus_file=path)
    assert ("--graph" in caplog.text) == is_edge_list
