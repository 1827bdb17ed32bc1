"""Scoring node vectors by node classification and link prediction, beside simple baselines."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from w2v_xp.backend import CPU, to_cpu
from w2v_xp.config import Range, check_option, check_positive_int
from w2v_xp.corpus.generated import PageCache
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.graphs.graph import NODE_BITS, NODE_MASK, Graph, find_edges, pack_edges
from w2v_xp.graphs.logistic_regression import predict_logits
from w2v_xp.graphs.sources import (
    Edges,
    TableFormat,
    encode_ids,
    iterate_batches,
    parse_ids,
    read_graph,
)
from w2v_xp.graphs.splitting import sample_unlinked_pairs
from w2v_xp.graphs.walks import RandomWalks
from w2v_xp.io.edge_lists import LABEL_ROLES
from w2v_xp.io.tables.schema import ColumnKey
from w2v_xp.system.files import DEFAULT_ENCODING
from w2v_xp.vectors.cosines import split_range
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vectors.terms import find_rows, is_key, resolve_key_aliases
from w2v_xp.vocabulary.keys import Key

MAX_CLASSIFIED_NODES = 100_000  # and MAX_LINKS: a sample of this size gives the same score
MAX_LINKS = 100_000
MAX_LABEL_CELLS = 10**8  # nodes times distinct labels
BLOCK_NEIGHBOURS = 2**22  # looked up at a time for the Adamic-Adar index
DISTANCE_TOLERANCE = 0.01  # relative; it allows for float16

logger = logging.getLogger("w2v_xp")


def evaluate_node_labels(
    wv: KeyedVectors,
    labels: Edges,
    graph: RandomWalks | Edges | None = None,
    *,
    train_fraction: float = 0.5,
    repeats: int = 5,
    seed: int = 1,
    columns: Sequence[ColumnKey] | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> dict[str, float]:
    """Score how well a logistic regression on the vectors predicts the labels of other nodes.

    As in the DeepWalk paper, a test node with k labels is assigned its k most probable ones. With
    one label for each node, micro-F1 is the accuracy. At most 100,000 nodes are sampled.

    Args:
        wv: The node vectors.
        labels: A dict from each node to its label or labels; or a file, a data frame or a list
            with rows of (node, label), in which a node may be repeated.
        graph: The edges, in any form that `RandomWalks` takes, for the second baseline.
        train_fraction: Of the labelled nodes. The others are the test set.
        repeats: The number of random splits, whose scores are averaged.
        seed: Of the splits.
        columns: The node and the label, if `labels` is a table with other columns.
        encoding: Of the files.

    Returns:
        `micro_f1` and `macro_f1`; the same prefixed with `frequent_` for always predicting the
        most frequent labels, and given `graph` with `neighbours_` for the most frequent among a
        node's labelled neighbours; and the number of labelled nodes that have a vector, `known`,
        of `total`.

    Raises:
        CorpusError: If `labels` is malformed, or too few of its nodes have a vector.

    Example:
        >>> wv = KeyedVectors.from_arrays(range(40), np.float32([[3, 0], [0, 3]] * 20))
        >>> evaluate_node_labels(wv, {node: node % 2 for node in range(40)})["micro_f1"]
        1.0
    """
    train_fraction = Range(float, 0.001, 0.999).check("train_fraction", train_fraction)
    random = np.random.default_rng(check_option("seed", seed))
    nodes, memberships = _read_labels(labels, TableFormat(columns, None, encoding))
    rows = _find_node_rows(wv, nodes)
    known = np.flatnonzero(rows >= 0)
    sample = random.permutation(known)[:MAX_CLASSIFIED_NODES]
    if not 0 < (train_count := round(train_fraction * len(sample))) < len(sample):
        raise _make_coverage_error("labelled nodes", len(known), nodes, wv)
    if len(sample) * memberships.shape[1] > MAX_LABEL_CELLS:
        raise CorpusError(
            f"{memberships.shape[1]:,} distinct labels are too many for {len(sample):,} nodes: "
            "keep only the frequent ones"
        )
    rows, targets = rows[sample], memberships[sample].toarray()
    targets, features = targets[:, targets.any(axis=0)], _take_vectors(wv, rows)
    if targets.all() or targets.sum(axis=0).max() == 1:
        raise CorpusError(
            f"{'all nodes have the same labels' if targets.all() else 'no two nodes share a label'}"
            ": each row needs a node and a label's name, not 0/1 indicators or a list in one cell; "
            "select other columns with --label-columns (columns=)"
        )
    adjacency = None
    if graph is not None:
        adjacency = _to_adjacency(_read_undirected(graph, wv, encoding))[rows][:, rows]
    totals: dict[str, float] = {}
    for _ in range(repeats := check_positive_int("repeats", repeats)):
        train, test = np.split(random.permutation(len(rows)), [train_count])
        frequencies = np.broadcast_to(targets[train].mean(axis=0), targets[test].shape)
        scores = {
            "": predict_logits(features[train], targets[train], features[test]),
            "frequent_": frequencies,
        }
        if adjacency is not None:  # the frequencies break ties
            scores["neighbours_"] = adjacency[test][:, train] @ targets[train] + frequencies / 2
        for prefix, values in scores.items():
            for name, f1 in _compute_f1(values, targets[test]).items():
                totals[prefix + name] = totals.get(prefix + name, 0) + f1
    means = {name: total / repeats for name, total in totals.items()}
    return {**means, "known": len(known), "total": len(nodes)}


def evaluate_links(
    wv: KeyedVectors,
    held_out: Edges,
    graph: RandomWalks | Edges,
    *,
    seed: int = 1,
    columns: Sequence[ColumnKey] | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> dict[str, float]:
    """Score how well the vectors tell held-out edges from as many random unlinked pairs.

    Directions and weights are ignored. At most 100,000 held-out edges are sampled.

    Args:
        wv: Node vectors that were trained without `held_out`; see `RandomWalks.hold_out_edges`.
        held_out: The edges to predict, in any form that `RandomWalks` takes.
        graph: The edges that `wv` was trained on. Those of `held_out` that are among them are not
            scored, unless `train --hold-out` wrote `held_out` together with `wv`.
        seed: Of the samples.
        columns: The source and the target, if `held_out` is a table with other columns.
        encoding: Of the files.

    Returns:
        The area under the ROC curve: `auc` of a logistic regression on the elementwise product of
        the two vectors, cross-validated on the pairs; `cosine_auc` of their cosine; and of the
        baselines, `adamic_adar_auc` (common neighbours, weighted by 1 / log degree) and
        `degree_auc` (the product of the degrees). Also the number of held-out edges whose nodes
        have vectors, `known`, of `total`.

    Raises:
        CorpusError: If the edges are malformed, too few of their nodes have a vector, or `wv` was
            trained on them.

    Example:
        >>> from w2v_xp import Word2Vec
        >>> edges = [(u, v) for u in range(40) for v in range(u) if u // 10 == v // 10]
        >>> walks, held_out = RandomWalks(edges).hold_out_edges(0.1)
        >>> evaluate_links(Word2Vec(walks).wv, held_out, walks)["cosine_auc"] > 0.9
        True
    """
    random = np.random.default_rng(check_option("seed", seed))
    test = read_graph(held_out, False, TableFormat(columns, None, encoding))
    total, links = len(test.list_pairs()[0]), _renumber_nodes(test, wv)
    positives = np.array(links.list_pairs())
    if (known := positives.shape[1]) < 2:
        raise _make_coverage_error("held-out edges", known, test.nodes, wv)
    train = _read_undirected(graph, wv, encoding)
    if isinstance(graph, RandomWalks):
        _reject_complete_walks(wv, graph)
    if _has_matching_distances(wv, test):
        train = train.remove_pairs(*positives)
    else:
        positives = _select_new_pairs(positives, train)
        total, known = total - known + positives.shape[1], positives.shape[1]
    if not len(train.edges):
        raise CorpusError("graph has only the held-out edges: pass the edges of the training run")
    positives = positives[:, random.permutation(known)[:MAX_LINKS]]
    all_edges = np.sort(np.append(train.edges, links.edges))
    linked_nodes = np.flatnonzero(np.diff(train.offsets) + np.diff(links.offsets))
    negatives = sample_unlinked_pairs(all_edges, linked_nodes, positives.shape[1], random)
    first, second = np.hstack([positives, np.array(negatives)])
    is_link = np.arange(len(first)) < positives.shape[1]
    vectors = _take_vectors(wv, first), _take_vectors(wv, second)
    products, logits = vectors[0] * vectors[1], np.empty(len(first))
    is_even = np.tile(np.arange(positives.shape[1]) % 2 == 0, 2)  # each fold is half positive
    for fold in is_even, ~is_even:
        logits[fold] = predict_logits(products[~fold], is_link[~fold, None], products[fold])[:, 0]
    norms = np.linalg.norm(vectors[0], axis=1) * np.linalg.norm(vectors[1], axis=1)
    degrees = np.diff(train.offsets)
    scores = {
        "auc": logits,
        "cosine_auc": products.sum(axis=1) / norms.clip(1e-30),
        "adamic_adar_auc": compute_adamic_adar(train, first, second),
        "degree_auc": degrees[first] * degrees[second],
    }
    areas = {name: compute_auc(each[is_link], each[~is_link]) for name, each in scores.items()}
    return {**areas, "known": known, "total": total}


def compute_distances(wv: KeyedVectors, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distances between rows of `wv`. They identify it in any format, centred or not."""
    blocks = split_range(len(first), MAX_LINKS)
    differences = (_take_vectors(wv, first[b]) - _take_vectors(wv, second[b]) for b in blocks)
    return np.concatenate([np.linalg.norm(block, axis=1) for block in differences])


def _has_matching_distances(wv: KeyedVectors, test: Graph) -> bool:
    """Whether the weights of `test` are the distances that `train --hold-out` wrote for `wv`."""
    if test.weights is None:
        return False
    ends = _find_node_rows(wv, test.nodes)[[test.edges >> NODE_BITS, test.edges & NODE_MASK]]
    sample = np.flatnonzero((ends >= 0).all(axis=0))[:MAX_LINKS]
    distances = compute_distances(wv, *ends[:, sample])
    return np.allclose(distances, test.weights[sample], rtol=DISTANCE_TOLERANCE)


def _reject_complete_walks(wv: KeyedVectors, walks: RandomWalks) -> None:
    """The counts in `wv` identify the walks that it was trained on."""
    if walks._complete_walks is not None and wv.counts is not None:
        pages = PageCache(walks._complete_walks.create_generator(CPU, (0, 1)), None)
        if np.array_equal(wv.counts[_find_node_rows(wv, walks.nodes)], pages.count_tokens()[0]):
            raise CorpusError(
                "wv was trained on the held-out edges too, which would inflate its score: train "
                "on the walks that hold_out_edges returned"
            )


def _select_new_pairs(pairs: np.ndarray, train: Graph) -> np.ndarray:
    is_new = find_edges(train.edges, pack_edges(*pairs)) < 0
    if is_new.sum() < 2:
        raise CorpusError(
            "the held-out edges are in the graph, so the vectors may have been trained on them, "
            "which would inflate the score: use the vectors and the file from one run of train "
            "--hold-out, or pass as --graph (graph=) only the edges that they were trained on"
        )
    if not is_new.all():
        logger.warning(
            f"skipped {np.count_nonzero(~is_new):,} of {len(is_new):,} held-out edges that are "
            "also in the training graph, in either direction"
        )
    return pairs[:, is_new]


def compute_auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """Return the probability that a positive scores above a negative. A tie counts half."""
    negatives = np.sort(negatives)
    ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(ranks.mean() / (2 * len(negatives)))


def compute_adamic_adar(graph: Graph, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the sum of 1 / log(degree) over each pair's common neighbours."""
    degrees, scores = np.diff(graph.offsets), np.zeros(len(first))
    is_smaller = degrees[first] <= degrees[second]  # its neighbours are searched for in the other's
    smaller, larger = np.where(is_smaller, [first, second], [second, first])
    boundaries = np.flatnonzero(np.diff(degrees[smaller].cumsum() // BLOCK_NEIGHBOURS)) + 1
    for pairs in np.split(np.arange(len(first)), boundaries) if len(graph.edges) else ():
        counts = degrees[smaller[pairs]]
        shifts = np.repeat(graph.offsets[smaller[pairs]] - (counts.cumsum() - counts), counts)
        neighbours = graph.edges[np.arange(len(shifts)) + shifts] & NODE_MASK
        owners = np.repeat(pairs, counts)
        is_common = find_edges(graph.edges, pack_edges(larger[owners], neighbours)) >= 0
        np.add.at(scores, owners[is_common], 1 / np.log(degrees[neighbours[is_common]]))
    return scores


def _compute_f1(scores: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Predict as many labels as each node has. The macro mean is over the labels that occur."""
    ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    predictions = ranks < targets.sum(axis=1, keepdims=True)
    hits, sizes = 2 * (predictions & targets).sum(axis=0), predictions.sum(0) + targets.sum(0)
    return {
        "micro_f1": float(hits.sum() / sizes.sum()),
        "macro_f1": float(np.mean(hits[sizes > 0] / sizes[sizes > 0])),
    }


def _read_labels(labels: Edges, table_format: TableFormat) -> tuple[list[Key], csr_array]:
    """Return the nodes, and a boolean matrix of nodes by labels."""
    if isinstance(labels, Mapping) or (hasattr(labels, "iloc") and labels.ndim == 1):
        labels = [
            (node, label)
            for node, value in labels.items()
            for label in ([value] if is_key(value) or not hasattr(value, "__iter__") else value)
        ]
    elif (
        isinstance(labels, list | np.ndarray)
        and all(map(is_key, labels))
        and len({*labels}) < len(labels)
    ):
        raise CorpusError(
            "labels need their nodes: pass dict(zip(nodes, labels))"
        )  # paths would be distinct
    if table_format.columns is not None and len(table_format.columns) != 2:
        raise OptionError(f"columns must be the node and the label, got {table_format.columns!r}")
    batches = list(iterate_batches(labels, LABEL_ROLES, table_format))
    if not batches:
        raise CorpusError("there are no labels: each row needs a node and a label")
    nodes, rows = encode_ids([parse_ids(batch, 0, "node") for batch in batches])
    names, columns = encode_ids([parse_ids(batch, 1, "label") for batch in batches])
    return nodes, csr_array((np.ones(len(rows), bool), (rows, columns)), (len(nodes), len(names)))


def _read_undirected(source: RandomWalks | Edges, wv: KeyedVectors, encoding: str) -> Graph:
    """Read the graph of the baselines, numbered as in `wv`."""
    graph = source.graph if isinstance(source, RandomWalks) else source
    if not isinstance(graph, Graph):
        graph = read_graph(graph, True, TableFormat(encoding=encoding))
    if not len((links := _renumber_nodes(graph, wv)).edges):
        raise _make_coverage_error("edges of the graph", 0, graph.nodes, wv)
    return links


def _renumber_nodes(graph: Graph, wv: KeyedVectors) -> Graph:
    """Return the links between different nodes that have vectors, numbered as in `wv`."""
    rows = _find_node_rows(wv, graph.nodes)
    first, second = rows[graph.edges >> NODE_BITS], rows[graph.edges & NODE_MASK]
    edges = pack_edges(first, second)[(first >= 0) & (second >= 0) & (first != second)]
    return Graph.from_edges(wv.index_to_key, edges, None, directed=False)


def _to_adjacency(graph: Graph) -> csr_array:
    arrays = np.ones(len(graph.edges)), graph.edges & NODE_MASK, graph.offsets
    return csr_array(arrays, (len(graph.nodes),) * 2)


def _find_node_rows(wv: KeyedVectors, nodes: list[Key]) -> np.ndarray:
    return find_rows(wv, resolve_key_aliases(wv, nodes))


def _take_vectors(wv: KeyedVectors, rows: np.ndarray) -> np.ndarray:
    return to_cpu(wv[[wv.index_to_key[row] for row in rows.tolist()]]).astype(np.float64)


def _make_coverage_error(name: str, count: int, nodes: list[Key], wv: KeyedVectors) -> CorpusError:
    return CorpusError(
        f"too few {name} have vectors ({count}): the nodes start with {nodes[:3]}, and the "
        f"vectors' keys with {wv.index_to_key[:3]}"
    )
