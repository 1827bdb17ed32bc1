"""Node vectors beside PecanPy's: the end-to-end time, and micro-F1 on half of the labelled nodes.

    python scripts/benchmarks/node_vectors.py DATA/graphs [--graphs PPI Wikipedia] [--threads 2]
    python scripts/benchmarks/node_vectors.py --large [--full]

The first form needs the environment that `nox -s interop` builds. The second measures the peak
memory on a generated graph of 1 million nodes and 10 million edges.
"""

import argparse
import logging
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measurement import CLI, format_flags, measure_process, print_row

import w2v_xp
from w2v_xp.system.files import open_file

# The edge list, its labels, its delimiter, and whether it has weights.
GRAPHS = {
    "Cora": ("cora_edgelist.txt", "cora_labels.txt", " ", False),
    "Wiki": ("Wiki_edgelist.txt", "Wiki_category.txt", " ", False),
    "PPI": ("PPI_edges.tsv.xz", "PPI_labels.tsv", "\t", False),
    "Wikipedia": ("Wikipedia_edges.tsv.xz", "Wikipedia_labels.tsv", "\t", True),
}
BIASES = (1, 1), (0.25, 4)
# PecanPy's defaults. Its walk_length of 80 counts steps, so a walk has 81 nodes.
EQUAL_SETTINGS = {"vector_size": 128, "window": 10, "epochs": 1, "alpha": 0.025, "sample": 1e-3}
EQUAL_SETTINGS |= {"walks_per_node": 10, "walk_length": 81}
PECANPY = """
import sys, unittest.mock, warnings, numba, numpy
sys.modules["nptyping"] = unittest.mock.MagicMock()  # it does not import under NumPy 2
warnings.simplefilter("ignore")  # one for each repeated edge
from pecanpy.pecanpy import SparseOTF
numba.set_num_threads({threads})
graph = SparseOTF(p={p}, q={q}, workers={threads})
graph.read_edg({edges!r}, weighted={weighted}, directed=False, delimiter={delimiter!r})
numpy.savez({output!r}, IDs=graph.nodes, data=graph.embed())
"""
LARGE_NODE_COUNT, LARGE_EDGE_COUNT, PARTIAL_RUN_SECONDS = 1_000_000, 10_000_000, 15


def run_pecanpy(name: str, edges: Path, p: float, q: float, threads: int, output: Path) -> float:
    """Return the seconds of PecanPy's job. A result that is in `output` already is reused."""
    if not (timing := output.with_suffix(".seconds")).exists():
        _, _, delimiter, weighted = GRAPHS[name]
        program = PECANPY.format(
            threads=threads, p=p, q=q, edges=str(edges), weighted=weighted, delimiter=delimiter,
            output=str(output),
        )  # fmt: skip
        timing.write_text(str(measure_process(sys.executable, "-c", program).seconds))
    return float(timing.read_text())


def compare_graph(name: str, data: Path, directory: Path, threads: int) -> None:
    edges, labels, output = directory / f"{name}.txt", data / GRAPHS[name][1], directory / "v.bin"
    with open_file(data / GRAPHS[name][0]) as source:
        edges.write_bytes(source.read())
    for p, q in BIASES:
        peer_output = directory / f"{name}-{p}-{q}.npz"
        peer_seconds = run_pecanpy(name, edges, p, q, threads, peer_output)
        flags = format_flags(EQUAL_SETTINGS | {"p": p, "q": q, "workers": threads})
        command = [*CLI, "train", edges, "--graph", "--quiet", "-o", output, *flags]
        if p == 1:
            measure_process(*command)  # fills Numba's cache; PecanPy has none
        seconds = measure_process(*command).seconds
        with np.load(peer_output) as peer:
            peer_wv = w2v_xp.KeyedVectors.from_arrays(peer["IDs"].tolist(), peer["data"])
        ours, theirs = (
            w2v_xp.evaluate_node_labels(wv, labels)["micro_f1"]
            for wv in (w2v_xp.KeyedVectors.load(output), peer_wv)
        )
        times = f"{seconds:.1f} s", f"{peer_seconds:.1f} s", f"{peer_seconds / seconds:.1f}x"
        print_row(f"{name}, p={p}, q={q}", f"{ours:.3f}", f"{theirs:.3f}", *times)


def generate_power_law_edges(node_count: int, edge_count: int) -> np.ndarray:
    """Return rows of two nodes. Every node is a source, and degrees have the exponent 2.5."""
    sources = np.arange(edge_count) % node_count
    targets = node_count * np.random.default_rng(0).random(edge_count) ** 3
    return np.stack([sources, targets.astype(np.int64)], axis=1)


def write_large_graph(path: Path) -> None:
    import pyarrow as pa
    from pyarrow import csv

    sources, targets = generate_power_law_edges(LARGE_NODE_COUNT, LARGE_EDGE_COUNT).T
    csv.write_csv(pa.table({"source": sources, "target": targets}), path)


class TimeLimit(w2v_xp.Callback):
    def on_progress(self, model: w2v_xp.Word2Vec, progress: object) -> None:
        model.stop_training = progress.seconds > PARTIAL_RUN_SECONDS


def train_large_graph(path: Path, is_full: bool, threads: int) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    start_time, callbacks = time.perf_counter(), [] if is_full else [TimeLimit()]
    model = w2v_xp.Word2Vec(w2v_xp.RandomWalks(path), callbacks=callbacks, workers=threads)
    model.wv.save_word2vec_format(path.with_suffix(".bin"), binary=True)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    title = f"{len(model.wv):,} nodes, {model.schedule.done:.0%} of the run"
    print_row(title, f"{time.perf_counter() - start_time:.0f} s", f"{peak_gb:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, help="the directory of the four graphs")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=["PPI", "Wikipedia"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a directory that caches PecanPy's results")
    parser.add_argument("--large", action="store_true", help="train on the generated graph")
    parser.add_argument("--full", action="store_true", help=f"not only {PARTIAL_RUN_SECONDS} s")
    args = parser.parse_args()
    if not args.data and not args.large:
        parser.error("specify the directory of the graphs, or --large")
    with tempfile.TemporaryDirectory() as directory:
        if args.large:
            write_large_graph(path := Path(directory, "edges.csv"))
            train_large_graph(path, args.full, args.threads)
            return
        print_row("Graph", "Micro-F1", "PecanPy's", "Time", "PecanPy's", "Ratio")
        print("|---|---|---|---|---|---|")
        for name in args.graphs:
            compare_graph(name, args.data, args.keep or Path(directory), args.threads)


if __name__ == "__main__":
    main()
