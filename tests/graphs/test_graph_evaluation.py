"""The scores of node vectors against scikit-learn and NetworkX, and the commands."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from w2v_xp import (
    CorpusError,
    KeyedVectors,
    RandomWalks,
    Word2Vec,
    evaluate_links,
    evaluate_node_labels,
)
from w2v_xp.graphs import evaluation
from w2v_xp.graphs.logistic_regression import predict_logits

GRAPH = nx.planted_partition_graph(4, 25, 0.4, 0.01, seed=0)
GROUPS = {node: node // 25 for node in GRAPH}


def make_vectors(signal, device="cpu"):
    noise = np.random.default_rng(0).normal(size=(100, 4))
    vectors = signal * np.eye(4)[[*GROUPS.values()]] + noise
    return KeyedVectors.from_arrays([*GRAPH], vectors.astype(np.float32)).to(device)


def test_the_classifier_and_the_measures_match_scikit_learn():
    random = np.random.default_rng(0)
    features = random.normal(1, size=(200, 5))
    targets = features[:, :3] + random.normal(size=(200, 3)) > 1
    logits = predict_logits(features[:100], targets[:100], features[100:])
    for column, labels in zip(logits.T, targets.T, strict=True):
        reference = LogisticRegression(tol=1e-8).fit(features[:100], labels[:100])
        assert column == pytest.approx(reference.decision_function(features[100:]), abs=0.02)
        scores, is_positive = column.round(), labels[100:]
        auc = evaluation.compute_auc(scores[is_positive], scores[~is_positive])
        assert auc == pytest.approx(roc_auc_score(is_positive, scores))
    predictions = np.zeros((100, 3), bool)
    for row, count in enumerate(targets[100:].sum(axis=1)):
        predictions[row, np.argsort(-logits[row])[:count]] = True
    expected = {
        f"{x}_f1": f1_score(targets[100:], predictions, average=x) for x in ("micro", "macro")
    }
    assert evaluation._compute_f1(logits, targets[100:]) == pytest.approx(expected)


def test_adamic_adar_matches_networkx(monkeypatch):
    monkeypatch.setattr(evaluation, "BLOCK_NEIGHBOURS", 100)
    pairs = [(u, v) for u in range(0, 100, 7) for v in range(u)]
    actual = evaluation.compute_adamic_adar(RandomWalks(GRAPH).graph, *np.array(pairs).T)
    assert actual == pytest.approx([score for _, _, score in nx.adamic_adar_index(GRAPH, pairs)])


def test_only_informative_vectors_beat_the_frequent_labels(device):
    good, noise = (evaluate_node_labels(make_vectors(s, device), GROUPS, GRAPH) for s in (9, 0))
    assert good["micro_f1"] == good["macro_f1"] == 1
    assert noise["micro_f1"] < 0.35 and noise["frequent_micro_f1"] < 0.25
    assert 0.9 < noise["neighbours_micro_f1"] == good["neighbours_micro_f1"]


def test_every_form_of_several_labels_gives_the_same_scores(tmp_path):
    labels = {node: [f"group{group}", f"half{group // 2}"] for node, group in GROUPS.items()}
    labels[100] = ["unknown"]
    rows = [(node, label) for node, names in labels.items() for label in names]
    (tmp_path / "wide.txt").write_text("".join(f"{n} {' '.join(x)}\n" for n, x in labels.items()))
    frame = pd.DataFrame(rows, columns=["node", "label"])
    frame[["label", "node"]].to_csv(tmp_path / "long.csv")
    expected = evaluate_node_labels(wv := make_vectors(2), labels)
    assert (expected["known"], expected["total"]) == (100, 101) and 0.7 < expected["micro_f1"] < 1
    for source in rows, frame, pd.Series(labels), tmp_path / "wide.txt", tmp_path / "long.csv":
        assert evaluate_node_labels(wv, source) == expected
    with pytest.raises(CorpusError, match=r"too few labelled nodes have vectors \(0\)"):
        evaluate_node_labels(wv, {"a": 1, "b": 2})


@pytest.mark.parametrize(
    "names",
    [
        ["Theory", "Neural Networks", "Rule Learning", "Reinforcement Learning"],
        ["Theory", "Methods", "Networks", "Learning Theory"],
        ["class 1", "class 2", "class 3", "class 4"],
    ],
)
def test_labels_with_spaces_are_not_split(tmp_path, names):
    wv, path = make_vectors(2), tmp_path / "labels.txt"
    labels = {node: names[group] for node, group in GROUPS.items()}
    path.write_text("".join(f"{node} {label}\n" for node, label in labels.items()))
    with pytest.raises(CorpusError, match="with spaces: separate the cells with tabs"):
        evaluate_node_labels(wv, path)
    for row in "{}\t{}\n", '{} "{}"\n':
        path.write_text("".join(row.format(*pair) for pair in labels.items()))
        assert evaluate_node_labels(wv, path) == evaluate_node_labels(wv, labels)


def test_several_words_that_also_occur_alone_are_several_labels(tmp_path):
    names = ["art"], ["art", "law"], ["law", "music"], ["music"]
    wv, labels = make_vectors(2), {node: names[group] for node, group in GROUPS.items()}
    (path := tmp_path / "l.txt").write_text(
        "\n".join(f"{n} {' '.join(x)}" for n, x in labels.items())
    )
    assert evaluate_node_labels(wv, path) == evaluate_node_labels(wv, labels)


def test_a_column_named_label_is_selected():
    frame = pd.DataFrame({"member": [*GROUPS], "age": 7, "label": [*GROUPS.values()]})
    assert evaluate_node_labels(wv := make_vectors(2), frame) == evaluate_node_labels(wv, GROUPS)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({node: np.eye(4, dtype=int)[x] for node, x in GROUPS.items()}, "the same labels"),
        ({node: f"name{node}" for node in GROUPS}, "no two nodes share a label"),
        ([*GROUPS.values()], r"dict\(zip"),
        (["a", "b"] * 50, r"dict\(zip"),
    ],
)
def test_labels_with_no_meaningful_score_are_rejected(labels, message):
    with pytest.raises(CorpusError, match=message):
        evaluate_node_labels(make_vectors(2), labels)


def test_a_graph_that_leaves_the_baselines_no_edge_is_rejected():
    wv = make_vectors(2)
    with pytest.raises(CorpusError, match="the held-out edges are in the graph"):
        evaluate_links(wv, GRAPH, GRAPH)
    for evaluate, test_set in (evaluate_links, GRAPH), (evaluate_node_labels, GROUPS):
        with pytest.raises(CorpusError, match="too few edges of the graph have vectors"):
            evaluate(wv, test_set, [("a", "b")])


@pytest.mark.parametrize("fraction", [0.2, 1])
def test_held_out_edges_are_never_walked_and_disconnect_nothing(fraction):
    walks, held_out = RandomWalks(GRAPH.to_directed(), 3, 30, directed=True).hold_out_edges(
        fraction
    )
    assert len(held_out) == min(round(fraction * len(GRAPH.edges)), len(GRAPH.edges) - 99)
    remaining = GRAPH.copy()
    remaining.remove_edges_from(held_out)
    assert nx.is_connected(remaining)
    assert list(walks) == list(RandomWalks(remaining, 3, 30))
    with pytest.raises(CorpusError, match="no edge can be held out"):
        RandomWalks(nx.path_graph(5)).hold_out_edges()


def test_only_informative_vectors_predict_links():
    walks, held_out = RandomWalks(GRAPH).hold_out_edges(0.3)
    good, noise = (evaluate_links(make_vectors(s), held_out, walks) for s in (9, 0))
    assert min(good["auc"], good["cosine_auc"], good["adamic_adar_auc"]) > 0.7
    assert [noise["auc"], noise["cosine_auc"]] == pytest.approx([0.5, 0.5], abs=0.1)


def test_edges_that_the_vectors_were_trained_on_are_not_scored(caplog):
    complete = RandomWalks(GRAPH, 2, 20)
    (walks, held_out), wv = complete.hold_out_edges(), Word2Vec(complete).wv
    with pytest.raises(CorpusError, match="wv was trained on the held-out edges"):
        evaluate_links(wv, held_out, walks)
    with pytest.raises(CorpusError, match="the held-out edges are in the graph"):
        evaluate_links(wv, held_out, complete)
    wv, trained_edges = Word2Vec(walks).wv, [walk[1::-1] for walk in list(walks)[:1]]
    assert evaluate_links(wv, held_out + trained_edges, walks) == evaluate_links(
        wv, held_out, walks
    )
    assert f"skipped 1 of {len(held_out) + 1} held-out edges" in caplog.text


def test_the_command_scores_only_the_vectors_of_the_run_that_held_out_the_edges(cli, tmp_path):
    nx.write_edgelist(GRAPH, tmp_path / "edges.txt")
    train = "train", "edges.txt", "--graph", "--walk-length", 20, "--workers", 1
    cli(*train, "-o", "all.safetensors")
    cli(*train, "--hold-out", "a.parquet", "-o", "a.txt", "--center")
    cli(*train, "--hold-out", "b.csv", "-o", "b.bin", "--update", "all.safetensors")
    KeyedVectors.load(tmp_path / "a.txt", dtype="float16").save(tmp_path / "half.safetensors")
    flags = "--links", "--graph", "edges.txt", "--no-header"
    for vectors in "a.txt", "half.safetensors":
        assert "AUC" in cli("evaluate", vectors, "a.parquet", *flags).stdout
    for files in ("all.safetensors", "a.parquet"), ("b.bin", "b.csv"):
        assert "may have been trained on them" in cli("evaluate", *files, *flags, fails=True)


def test_an_odd_number_of_links_does_not_bias_the_folds():
    """With short vectors, the logits would otherwise differ mostly by their fold's bias."""
    walks, held_out = RandomWalks(GRAPH).hold_out_edges()
    wv = KeyedVectors.from_arrays([*GRAPH], make_vectors(9).vectors / 200)
    scores = evaluate_links(wv, [(u, v) for u, v in held_out if u // 25 == v // 25][:31], walks)
    assert scores["auc"] > scores["cosine_auc"] - 0.1 > 0.7


def test_the_commands_train_and_score_a_graph(cli, tmp_path):
    nx.write_edgelist(nx.relabel_nodes(GRAPH, "@{}".format), tmp_path / "edges.txt")
    (tmp_path / "labels.txt").write_text("".join(f"@{n} {group}\n" for n, group in GROUPS.items()))
    flags = "--graph", "--q", 2, "--walk-length", 40, "--seed", 3, "--workers", 1
    cli("train", "edges.txt", *flags, "--hold-out", "test.csv", "-o", "v.safetensors")
    walks, held_out = RandomWalks(tmp_path / "edges.txt", 10, 40, q=2, seed=3).hold_out_edges()
    wv = Word2Vec(walks, seed=3, workers=1).wv
    assert (KeyedVectors.load(tmp_path / "v.safetensors").vectors == wv.vectors).all()
    evaluate = "evaluate", "v.safetensors", "--graph", "edges.txt"
    (links,) = json.loads(cli(*evaluate, "test.csv", "--links", "--json").stdout)
    assert links == {"set": "test.csv", "coverage": 1, **evaluate_links(wv, held_out, walks)}
    micro, _ = cli(*evaluate, "labels.txt", "--node-labels").stdout.splitlines()
    assert float(micro.split("\t")[2]) > 0.95 and "neighbours' vote 0.9" in micro


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train e.csv -o v.bin --q 2", "--q needs --graph"),
        ("train e.csv -o v.bin", "--graph"),
        ("train e.csv -o v.bin --graph --column a", "--columns"),
        ("train e.csv -o v.bin --graph --columns a,c", "has no column 'c'"),
        ("train e.csv -o v.bin --graph --hold-out e.csv", "is also an input"),
        ("evaluate v.bin e.csv --links", "--links needs --graph"),
        ("evaluate v.bin e.csv --links --graph e.csv -k 3", "-k does not apply"),
        ("evaluate v.bin e.csv --node-labels --sequences", "--sequences does not apply"),
        ("evaluate v.bin e.csv --node-labels --group-by a", "--group-by does not apply"),
        ("evaluate v.bin e.csv --node-labels --restrict-vocab 9", "--restrict-vocab does not"),
    ],
)
def test_wrong_flags_are_explained(cli, tmp_path, arguments, message):
    (tmp_path / "e.csv").write_text(text := "a,b\n1,2\n2,3\n3,1\n")
    assert message in cli(*arguments.split(), fails=True)
    assert (tmp_path / "e.csv").read_text() == text


def test_a_failed_run_keeps_the_held_out_edges_of_the_existing_vectors(cli, tmp_path):
    nx.write_edgelist(GRAPH, tmp_path / "edges.txt")
    (tmp_path / "test.csv").write_text(text := "source,target\n0,1\n")
    flags = "--graph", "--hold-out", "test.csv", "-o", "v.bin", "--window", 0
    assert "window" in cli("train", "edges.txt", *flags, fails=True)
    assert (tmp_path / "test.csv").read_text() == text


def test_cora_is_classified_better_than_by_neighbours(shared_data):
    walks = RandomWalks(shared_data / "graphs" / "cora_edgelist.txt", walk_length=40)
    scores = evaluate_node_labels(Word2Vec(walks).wv, shared_data / "graphs/cora_labels.txt", walks)
    assert scores["micro_f1"] > max(0.8, scores["neighbours_micro_f1"])
