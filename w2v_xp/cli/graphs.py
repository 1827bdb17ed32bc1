"""The flags with which `train` reads a graph, and `evaluate` scores node vectors."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from w2v_xp.cli.console import logger, print_row
from w2v_xp.cli.corpus import CorpusFlags, EventFlags
from w2v_xp.cli.flags import add_option, format_flag
from w2v_xp.corpus.readers.tokenizers import WHITESPACE
from w2v_xp.errors import OptionError

if TYPE_CHECKING:
    from w2v_xp.graphs.walks import RandomWalks
    from w2v_xp.vectors.keyed_vectors import KeyedVectors
    from w2v_xp.vocabulary.keys import Key

COLUMNS_METAVAR = "A,B[,C]"
BASELINES = {
    "frequent": "most frequent",
    "neighbours": "neighbours' vote",
    "adamic_adar": "Adamic-Adar",
    "degree": "degree product",
}


def _parse_columns(text: str | None) -> list[str | int] | None:
    if text is None:
        return None
    return [int(name) if name.isdecimal() else name for name in map(str.strip, text.split(","))]


@dataclass(frozen=True)
class GraphFlags:
    """The keywords of `RandomWalks`, and the file of held-out edges."""

    graph: bool = add_option(
        is_flag=True,
        help="CORPUS is an edge list: train node vectors on random walks. The defaults become "
        "skip-gram, --vector-size 128, --window 10, --min-count 1, --sample 0 and --epochs 1.",
    )
    walks_per_node: int | None = add_option(type=int, help="Walks from each node. Default: 10.")
    walk_length: int | None = add_option(type=int, help="The nodes in a walk. Default: 80.")
    p: float | None = add_option(
        type=float, help="node2vec's return parameter: below 1, walks step back more. Default: 1."
    )
    q: float | None = add_option(
        type=float, help="node2vec's in-out parameter: below 1, walks go further. Default: 1."
    )
    directed: bool | None = add_option(
        is_flag=True, default=None, help="Follow edges only from source to target."
    )
    columns: str | None = add_option(
        metavar=COLUMNS_METAVAR,
        help="The source, target and weight columns, by name or number. Default: inferred.",
    )
    hold_out: str | None = add_option(
        metavar="FILE",
        help="Omit a tenth of the edges, and write them to this .csv or .parquet file for "
        "'evaluate --links'.",
    )

    def open_walks(
        self, corpus: CorpusFlags, events: EventFlags, seed: Any
    ) -> "RandomWalks | None":
        """Return the walks on the edges of CORPUS; None without --graph."""
        keywords = {name: value for name, value in asdict(self).items() if value is not None}
        if not keywords.pop("graph"):
            for name in keywords:
                raise OptionError(f"{format_flag(name)} needs --graph")
            return None
        from w2v_xp.graphs.walks import RandomWalks
        from w2v_xp.io.tables.writer import check_table_path

        is_text = corpus.lowercase or corpus.tokenizer != WHITESPACE or corpus.column
        if is_text or replace(events, no_header=False).is_specified():
            raise OptionError(
                "--graph takes no flags for text or event logs: select the source, target and "
                "weight with --columns"
            )
        if path := keywords.pop("hold_out", None):
            check_table_path(path)
        keywords |= {"columns": _parse_columns(self.columns), "encoding": corpus.encoding}
        keywords |= {} if seed is None else {"seed": seed}
        return RandomWalks(corpus.corpus, header=False if events.no_header else None, **keywords)

    def write_held_out_edges(
        self, pairs: "Sequence[tuple[Key, Key]]", wv: "KeyedVectors | None"
    ) -> None:
        """Write the file of --hold-out, if that is specified. `wv` was never trained on `pairs`."""
        if not self.hold_out:
            return
        import numpy as np
        import pyarrow as pa

        from w2v_xp.graphs.evaluation import compute_distances
        from w2v_xp.io.tables.writer import build_key_column, write_table
        from w2v_xp.vectors.terms import find_rows

        ends = [*map(list, zip(*pairs, strict=True))]
        columns = {"source": build_key_column(ends[0]), "target": build_key_column(ends[1])}
        if wv is not None:
            first, second = (find_rows(wv, nodes) for nodes in ends)
            distances = compute_distances(wv, first.clip(0), second.clip(0))
            # A weight of 0 would remove the edge.
            columns["vector_distance"] = np.where(
                (first < 0) | (second < 0), 1, distances.clip(1e-30)
            )
        write_table(self.hold_out, [pa.record_batch(columns)])
        logger.info(f"wrote {len(pairs):,} held-out edges to {self.hold_out}")


@dataclass(frozen=True)
class GraphEvaluationFlags:
    node_labels: bool = add_option(
        is_flag=True, help="SETS have rows of a node and a label: score node classification."
    )
    links: bool = add_option(is_flag=True, help="SETS are held-out edges: score link prediction.")
    graph: str | None = add_option(
        metavar="EDGES", help="The edge list that VECTORS were trained on."
    )
    columns: str | None = add_option(
        metavar=COLUMNS_METAVAR, help="The source and target columns of EDGES. Default: inferred."
    )
    label_columns: str | None = add_option(
        metavar="A,B", help="The node and label columns of SETS. Default: inferred."
    )

    def __post_init__(self) -> None:
        if self.node_labels and self.links:
            raise click.UsageError("specify only one of --node-labels and --links")
        if self.links and not self.graph:
            raise click.UsageError("--links needs --graph EDGES, to sample unlinked pairs")
        if self.graph and not self.is_specified():
            raise click.UsageError("--graph needs --node-labels or --links")
        if (self.columns and not self.graph) or (self.label_columns and not self.node_labels):
            raise click.UsageError("--columns needs --graph, and --label-columns --node-labels")

    def is_specified(self) -> bool:
        return self.node_labels or self.links

    def score_sets(
        self, wv: "KeyedVectors", paths: Sequence[str], encoding: str, no_header: bool
    ) -> list[dict[str, Any]]:
        from w2v_xp.graphs.evaluation import evaluate_links, evaluate_node_labels
        from w2v_xp.graphs.sources import TableFormat, read_graph

        columns = _parse_columns(self.label_columns)
        table_format = TableFormat(
            _parse_columns(self.columns), False if no_header else None, encoding
        )
        graph = self.graph and read_graph(self.graph, True, table_format)
        evaluate = evaluate_links if self.links else evaluate_node_labels
        results = (evaluate(wv, path, graph, columns=columns, encoding=encoding) for path in paths)
        return [
            {"set": path, **result, "coverage": result["known"] / result["total"]}
            for path, result in zip(paths, results, strict=True)
        ]


def print_graph_result(result: dict[str, Any], coverage: str) -> None:
    """Print a row for each measure, with its baselines."""
    titles = {
        "micro_f1": "micro-F1",
        "macro_f1": "macro-F1",
        "auc": "AUC",
        "cosine_auc": "AUC of the cosine",
    }
    for measure in (name for name in titles if name in result):
        baselines = (
            f"{title} {result[key]:.4f}"
            for name, title in BASELINES.items()
            if (key := f"{name}_{measure.removeprefix('cosine_')}") in result
        )
        print_row(result["set"], titles[measure], result[measure], *baselines, coverage)
