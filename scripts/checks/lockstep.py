"""Simulates thousands of concurrent warps on the CPU, and compares the quality with a CPU run.

    python scripts/checks/lockstep.py                           # two catalogues with known clusters
    python scripts/checks/lockstep.py CORPUS --sets DIRECTORY   # a real corpus

The GPU backend, its rules for concurrency and damping, and the kernel source are the product's own.
Exits with 1 if the simulated GPU scores below the CPU, or if incorrect damping is not detected.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
from lockstep_launcher import LockstepLauncher

from w2v_xp import CBOW, SGD, Corpus, DivergenceError, KeyedVectors, SkipGram, Trainer, read_corpus
from w2v_xp.config import Options
from w2v_xp.kernels import fused
from w2v_xp.kernels.gpu import plan
from w2v_xp.kernels.gpu.backend import GpuBackend

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from quality import MODELS, compute_cluster_purity, generate_baskets, score_vectors

TOLERANCE = 0.015
OBJECTIVES = {"hs": {"hs": True, "negative": 0}, "negative": {}}
H100_MULTIPROCESSORS = 132
WRONG_DAMPINGS = {"no damping": 0, "16 times the damping": 16}


@dataclass
class Task:
    title: str
    corpus: Corpus
    measure: Callable[[KeyedVectors], Sequence[float]]
    size: int = 32
    epochs: int = 5
    workers: int | None = 1
    min_steps: int = plan.MIN_STEPS


class SimulatedTrainer(Trainer):
    def create_backend(self, corpus: Corpus, options: Options) -> GpuBackend:
        launcher = LockstepLauncher(H100_MULTIPROCESSORS)
        backend = GpuBackend(self.model, corpus, options, self.optimizer.lr, launcher)
        backend.min_segment_size = backend.length  # a real GPU trains this much in one launch
        self.warps, self.capacity = backend.warps, backend.kernel.capacity
        return backend


def make_small_catalogue() -> Task:
    """Return a task with so few items that the plan must leave most of the GPU idle."""
    return Task(
        "200 items", read_corpus(generate_baskets()), lambda wv: [compute_cluster_purity(wv)]
    )


def make_large_catalogue() -> Task:
    """Return a task with a few contended rows, and too much noise for any run to reach purity 1.

    A run this short would not normally fill the GPU. It does here, which makes the check stricter.
    """
    items, size, shape, random = 10_000, 20, (140_000, 10), np.random.default_rng(0)
    sales = random.permutation(1 / np.arange(3, items + 3))
    members = random.integers(items // size, size=(shape[0], 1)) * size
    members = members + random.integers(size, size=shape)
    is_noise = random.random(shape) < 0.72
    baskets = np.where(is_noise, random.choice(items, shape, p=sales / sales.sum()), members)
    corpus = read_corpus(baskets)
    return Task(
        "10,000 items", corpus, lambda wv: [compute_cluster_purity(wv, size)], 32, 4, 1, 1024
    )


def train(
    trainer_class: type[Trainer], task: Task, model: str, objective: str
) -> tuple[np.ndarray, Trainer]:
    words = task.corpus.vocabulary
    network = (SkipGram if MODELS[model] else CBOW)(
        len(words), task.size, 5, counts=words.counts, device="cpu", **OBJECTIVES[objective]
    )
    trainer = trainer_class(network, SGD(0.05))
    try:
        with patch.object(plan, "MIN_STEPS", task.min_steps):
            trainer.fit_corpus(task.corpus, epochs=task.epochs, workers=task.workers)
    except DivergenceError:
        return np.array([np.nan]), trainer
    return np.array(task.measure(KeyedVectors.from_arrays(words.keys, network.word_vecs))), trainer


def matches_cpu(task: Task, model: str, objective: str, cpu: np.ndarray, note: str = "") -> bool:
    gpu, trainer = train(SimulatedTrainer, task, model, objective)
    figures = [" ".join(f"{x:.3f}" for x in side) for side in (cpu, gpu)]
    print(
        f"{task.title} | {model} {objective} | CPU {figures[0]} | "
        f"{trainer.warps} of {trainer.capacity} warps {figures[1]} {note}",
        flush=True,
    )
    if task.min_steps < plan.MIN_STEPS and trainer.warps < trainer.capacity:
        sys.exit("this task is meant to fill the GPU")
    return bool((gpu >= cpu - TOLERANCE).all())


def is_detected(fault: str, task: Task, cpu: dict[tuple[str, str], np.ndarray]) -> bool:
    original, factor = plan.compute_damping, WRONG_DAMPINGS[fault]
    with patch.object(
        plan,
        "compute_damping",
        lambda frequencies, warps, learning_rate: original(
            frequencies, warps, factor * learning_rate
        ),
    ):
        return not all(matches_cpu(task, *case, cpu[case], f"with {fault}") for case in cpu)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", nargs="?")
    parser.add_argument(
        "--sets", type=Path, help="the directory of the test sets named in quality.py"
    )
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--objectives", nargs="+", default=OBJECTIVES, choices=OBJECTIVES)
    args = parser.parse_args()
    if args.corpus and not args.sets:
        parser.error("a corpus needs --sets")
    if args.corpus:
        title, corpus = "similarity, analogy", read_corpus(args.corpus)
        tasks = [
            Task(title, corpus, lambda wv: score_vectors(wv, args.sets), size=100, workers=None)
        ]
    else:
        tasks = [make_small_catalogue(), make_large_catalogue()]
    cases, failures = list(itertools.product(args.models, args.objectives)), []
    for task in tasks:
        # The baseline is a CPU without node scaling, from which a full GPU gains less than a CPU.
        with patch.object(fused, "NODE_UPDATES", 2**62):
            cpu = {case: train(Trainer, task, *case)[0] for case in cases}
        failed_cases = [case for case in cases if not matches_cpu(task, *case, cpu[case])]
        failures += [
            f"{task.title}: {' '.join(case)} scores below the CPU" for case in failed_cases
        ]
    if not args.corpus:
        missed = [fault for fault in WRONG_DAMPINGS if not is_detected(fault, tasks[-1], cpu)]
        failures += [f"{fault} is not detected" for fault in missed]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
