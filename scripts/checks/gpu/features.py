"""The timed parts of the GPU check for graphs, recommendations and the classifier."""

import functools
import time
import timeit

import numpy as np
from classifier import read_reuters, write_examples
from measurement import print_row
from node_vectors import generate_power_law_edges
from quality import generate_baskets

from gpu.context import Context, Part
from gpu.correctness import TOLERANCE
from w2v_xp import Classifier, RandomWalks, Word2Vec, evaluate_node_labels, resolve_device, to_cpu

NODE_COUNT = 200_000
USER_COUNT = 100_000


def time_graphs(context: Context) -> bool:
    """Check that the GPU generates the CPU's walks and learns as much from them, and time both."""
    directory, has_passed = context.data_directory / "graphs", True
    walks = RandomWalks(directory / "PPI_edges.tsv.xz", p=0.25, q=4)
    scores = [
        evaluate_node_labels(Word2Vec(walks, device=device).wv, directory / "PPI_labels.tsv")
        for device in (context.device, "cpu")
    ]
    print_row("PPI micro-F1: GPU, CPU", *(f"{score['micro_f1']:.3f}" for score in scores))
    edges = generate_power_law_edges(NODE_COUNT, 10 * NODE_COUNT)
    weighted = np.column_stack([edges, 1 + edges.sum(axis=1) % 7])
    for name, rows, p, q in ("uniform", edges, 1, 1), ("weighted, biased", weighted, 0.25, 4):
        walks = RandomWalks(rows, p=p, q=q)
        gpu, cpu = (
            walks.create_generator(resolve_device(device), (0, 1)).generate_rows
            for device in (context.device, "cpu")
        )
        has_passed &= bool(
            (to_cpu(gpu(range(NODE_COUNT // 40))) == cpu(range(NODE_COUNT // 40))).all()
        )
        start_time = time.perf_counter()
        step_count = to_cpu(gpu(range(2 * NODE_COUNT))[:, 0]).size * walks.walk_length
        speed = step_count / (time.perf_counter() - start_time) / 1e6
        duration = timeit.timeit(
            functools.partial(Word2Vec, walks, device=context.device), number=1
        )
        print_row(
            f"{NODE_COUNT:,} nodes, {name}", f"{speed:.0f} M steps/s", f"training {duration:.1f} s"
        )
    return has_passed and scores[0]["micro_f1"] > scores[1]["micro_f1"] - TOLERANCE


def time_recommendations(context: Context) -> bool:
    """Check that one model recommends the same first items on both devices, and time both."""
    histories = generate_baskets(USER_COUNT // 5, 20, USER_COUNT)
    data, first_items = Word2Vec(histories, sg=1, device="cpu").to_bytes(), []
    for device in context.device, "cpu":
        model = Word2Vec.from_bytes(data, device)
        model.recommend_batch(histories[:10].tolist())
        start_time = time.perf_counter()
        results = model.recommend_batch(histories.tolist())
        print_row(f"{USER_COUNT:,} users", device, f"{time.perf_counter() - start_time:.2f} s")
        first_items.append([pairs[0][0] for pairs in results])
    return np.equal(*first_items).mean() > 0.99  # rounding may swap near-ties


def time_classifier(context: Context) -> bool:
    """Train on the layers, and compare the accuracy with that of the CPU's kernel."""
    train, test = (
        write_examples(context.work_directory / name, examples)
        for name, examples in zip(
            ("train.txt", "test.txt"), read_reuters(context.data_directory), strict=True
        )
    )
    gaps = []
    for loss in "softmax", "ova", "hs", "ns":
        accuracies = []
        for device in context.device, "cpu":
            start_time = time.perf_counter()
            model = Classifier.train(train, loss=loss, epochs=10, alpha=0.5, device=device)
            duration = time.perf_counter() - start_time
            accuracies.append(model.evaluate(test).overall.precision)
            print_row(loss, device, f"{duration:.2f} s", f"accuracy {accuracies[-1]:.3f}")
        gaps.append(accuracies[1] - accuracies[0])
    return max(gaps) <= TOLERANCE


PARTS: dict[str, Part] = {
    "graphs": time_graphs,
    "recommendations": time_recommendations,
    "classifier": time_classifier,
}
