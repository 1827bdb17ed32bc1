"""`RandomWalks`: a graph as a corpus."""

import copy
import logging
import zlib
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from w2v_xp.backend import CPU, Device
from w2v_xp.config import BOOLEAN, MAX_EPOCHS, OptionValue, Range, check_option
from w2v_xp.corpus.generated import PageCache, SentenceGenerator
from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.readers.keys import pack_keys
from w2v_xp.corpus.readers.token_chunks import TokenChunk, iterate_sentences
from w2v_xp.graphs.graph import NODE_BITS, NODE_MASK
from w2v_xp.graphs.sources import Edges, TableFormat, list_source_files, read_graph
from w2v_xp.graphs.splitting import select_held_out_pairs
from w2v_xp.graphs.walker import Walker
from w2v_xp.io.tables.schema import ColumnKey
from w2v_xp.system.files import DEFAULT_ENCODING
from w2v_xp.vocabulary.keys import Key

DEFAULT_OPTIONS = {"sg": 1, "vector_size": 128, "window": 10, "min_count": 1, "sample": 0}
SAMPLED_WALKS = 1000  # from which the mean length is estimated

logger = logging.getLogger("w2v_xp")


class RandomWalks:
    """Random walks on a graph, as a corpus: DeepWalk's, or with `p` and `q` node2vec's.

    Training generates the walks on its device as it needs them, so memory is proportional to the
    edges. Every node gets a vector. The defaults become `sg=1`, `vector_size=128`, `window=10`,
    `min_count=1`, `sample=0` and `epochs=1`, or more epochs if dead ends shorten the walks.

    A repeated edge counts once, or with weights has their sum. An edge of weight 0 is omitted, and
    a self-loop is an edge like any other. A walk ends at a node that has no outgoing edge, so an
    isolated node keeps its initial vector. Iterating gives each walk as a list of nodes.

    Args:
        edges: The paths of text, CSV, JSON Lines or Parquet files; a data frame; rows of (source,
            target) or (source, target, weight); a square SciPy sparse matrix; or a NetworkX graph.
            Integer ids stay integers.
        walks_per_node: The number of walks that start at each node.
        walk_length: The maximum number of nodes in a walk.
        p: The weight of the edge back to the previous node is divided by this.
        q: The weight of an edge to a node that is not adjacent to the previous node is divided by
            this. From 0.001 to 1,000; a step takes up to `max(q, 1 / q)` trials on average.
        directed: Whether to follow edges only from source to target.
        seed: It fixes the walks, on every device and with any number of threads or processes.
        columns: The source, the target and optionally the weight, as names or numbers from 1.
            Default: the columns with the usual names, or without a header the first three. For
            NetworkX the third is the attribute of the weights; two columns ignore all weights.
        header: Whether a text file has a header row. Default: inferred.
        encoding: Of the files.

    Attributes:
        nodes: All nodes, in sorted order.

    Raises:
        OptionError: If an argument is out of range.
        CorpusError: If a node or a weight is missing, or a weight is negative. It names the row.

    Example:
        >>> walks = RandomWalks([(1, 2), (2, 3)], walks_per_node=1, walk_length=4, directed=True)
        >>> sorted(walks)
        [[1, 2, 3], [2, 3], [3]]
    """

    def __init__(
        self,
        edges: Edges,
        walks_per_node: int = 10,
        walk_length: int = 80,
        p: float = 1,
        q: float = 1,
        directed: bool = False,
        *,
        seed: int = 1,
        columns: Sequence[ColumnKey] | None = None,
        header: bool | None = None,
        encoding: str = DEFAULT_ENCODING,
    ) -> None:
        self.walks_per_node = Range(int, 1, 10**9).check("walks_per_node", walks_per_node)
        self.walk_length = Range(int, 2, 10**6).check("walk_length", walk_length)
        self.p, self.q = (
            Range(float, 1e-9, 10**9).check("p", p),
            Range(float, 1e-3, 1000).check("q", q),
        )
        self.seed, directed = check_option("seed", seed), BOOLEAN.check("directed", directed)
        self._files = list_source_files(edges)
        self.graph = graph = read_graph(edges, directed, TableFormat(columns, header, encoding))
        self.nodes = graph.nodes
        self._complete_walks: RandomWalks | None = None  # from which edges were held out
        sources, targets = graph.edges >> NODE_BITS, graph.edges & NODE_MASK
        edge_count = len(sources) if directed else np.count_nonzero(sources <= targets)
        logger.info(
            f"the graph has {len(graph.nodes):,} nodes and {edge_count:,} "
            f"{'' if directed else 'un'}directed, {'un' * (graph.weights is None)}weighted edges"
        )
        is_linked = np.zeros(len(graph.nodes), bool)
        is_linked[sources[sources != targets]] = is_linked[targets[sources != targets]] = True
        if isolated_count := np.count_nonzero(~is_linked):
            logger.info(
                f"{isolated_count:,} nodes have no neighbour, so their vectors mean nothing"
            )

    def __len__(self) -> int:
        """The number of walks."""
        return self.walks_per_node * len(self.nodes)

    def __iter__(self) -> Iterator[list[Key]]:
        """Yield each walk as a list of nodes."""
        return iterate_sentences(self.iterate_chunks())

    def hold_out_edges(self, fraction: float = 0.1) -> tuple[Self, list[tuple[Key, Key]]]:
        """Split off random edges for `evaluate_links`, without disconnecting any nodes.

        Args:
            fraction: Of the linked pairs of nodes. A sparse graph may not have so many to spare.

        Returns:
            The walks on the remaining graph, and the held-out pairs.

        Raises:
            CorpusError: If the graph has no cycle, so that it needs every edge.
        """
        fraction = Range(float, 0, 1).check("fraction", fraction)
        first, second = select_held_out_pairs(self.graph, fraction, self.seed)
        remaining, nodes = copy.copy(self), self.nodes
        remaining.graph = self.graph.remove_pairs(first, second)
        remaining._complete_walks = self
        pairs = zip(first.tolist(), second.tolist(), strict=True)
        return remaining, [(nodes[u], nodes[v]) for u, v in pairs]

    def get_default_options(self) -> dict[str, OptionValue]:
        """Return the training defaults. Epochs make up for the steps that dead ends cut off."""
        epochs = 1
        if self.graph.directed:
            walker = Walker(self.graph, min(self.walk_length, 100), 1, 1, self.seed, CPU)
            walks = walker.generate_walks(range(SAMPLED_WALKS))[:, :-1]
            epochs = min(MAX_EPOCHS, round(walks.size / np.count_nonzero(walks != BREAK)))
        return {**DEFAULT_OPTIONS, "epochs": epochs}

    def list_files(self) -> list[str]:
        """Return the files that the edges were read from."""
        return self._files

    def is_stream(self) -> bool:
        """Return False: the edges are in memory, so the walks can be repeated."""
        return False

    def get_signature(self) -> object:
        """Return a value that is equal for equal walks."""
        options = self.walks_per_node, self.walk_length, self.p, self.q, self.seed
        return self.graph.checksum, len(self.graph.edges), *options

    def create_generator(self, device: Device, shard: tuple[int, int]) -> SentenceGenerator:
        """Return the generator of the walks of shard `shard[0]` of `shard[1]`, on `device`."""
        walker = Walker(self.graph, self.walk_length, self.p, self.q, self.seed, device)
        start, stop = (len(self) * edge // shard[1] for edge in (shard[0], shard[0] + 1))
        checksum = zlib.crc32(repr((self.get_signature(), shard)).encode())
        return SentenceGenerator(
            self.nodes, range(start, stop), self.walk_length + 1, checksum, device,
            walker.generate_walks,
        )  # fmt: skip

    def iterate_chunks(
        self, workers: int | None = None, shard: tuple[int, int] = (0, 1)
    ) -> Iterator[TokenChunk]:
        """Yield the walks of shard `shard[0]` of `shard[1]`, generated on `workers` threads."""
        generator, keys = self.create_generator(CPU, shard), pack_keys(self.nodes)
        for rows in PageCache(generator, workers).iterate_rows(0, len(generator.rows)):
            is_used = np.append(np.ones((len(rows), 1), bool), rows[:, :-1] != BREAK, axis=1)
            nodes = rows[is_used]  # with one BREAK after each walk
            encoded = pa.array(nodes, mask=nodes == BREAK).dictionary_encode()
            codes = encoded.indices.fill_null(BREAK).to_numpy()
            yield TokenChunk(keys.take(encoded.dictionary), codes)
