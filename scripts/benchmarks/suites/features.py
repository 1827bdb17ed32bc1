"""Adam through the layers, phrases, and MPI ranks."""

import json
import shutil
import sys
import sysconfig
from functools import partial
from importlib.util import find_spec

import gensim
import numpy as np
from measurement import (
    format_quality,
    measure_seconds,
    measure_training,
    print_comparison,
    print_row,
    run_process,
)
from quality import MODELS

from suites.context import Context
from w2v_xp import CBOW, Adam, KeyedVectors, Phrases, Trainer, Word2Vec, read_corpus

BATCH_SIZES = {"skipgram": 1024, "cbow": 8192}
RANK_PROGRAM = """
import json, sys
from mpi4py import MPI
from measurement import measure_training
from w2v_xp import Word2Vec
from w2v_xp.training.distributed.merging import MergingBackend

bytes_merged, train = 0, MergingBackend.train

def train_and_count_bytes(self, *args):
    global bytes_merged
    result = train(self, *args)
    bytes_merged = self.bytes_merged
    return result

MergingBackend.train = train_and_count_bytes
corpus, output, options = sys.argv[1:]
model, speed = measure_training(Word2Vec, corpus, comm=MPI.COMM_WORLD, **json.loads(options))
if MPI.COMM_WORLD.rank == 0:
    model.wv.save(output)
    print(json.dumps([speed, bytes_merged]))
"""


def _time_adam_step(vocab_size: int) -> float:
    counts = 10**7 // np.arange(10, vocab_size + 10)
    trainer = Trainer(CBOW(vocab_size, 100, 5, counts=counts), Adam())
    windows = np.random.default_rng(0).choice(vocab_size, (41, 1024, 11), p=counts / counts.sum())
    batches = ((batch[:, 1:], batch[:, 0]) for batch in windows)
    return measure_seconds(lambda: trainer.train_step(*next(batches)), len(windows))


def benchmark_adam(context: Context) -> None:
    small, large = _time_adam_step(9000), _time_adam_step(90_000)
    durations = f"{1e3 * small:.1f} ms", f"{1e3 * large:.1f} ms"
    print_row("Adam step, 9,000 and 90,000 words", *durations, f"{large / small:.2f}x")
    for name, epochs in ("cbow", context.epochs), ("skipgram", 1):
        model, speed = measure_training(
            Word2Vec, context.corpus, sg=MODELS[name], optimizer="adam", alpha=None,
            epochs=epochs, batch_size=BATCH_SIZES[name], workers=context.threads,
        )  # fmt: skip
        print_row(f"{name}, {epochs} epochs", format_quality(context.score_vectors(model.wv)))
        title = f"{name}, against PyTorch's SparseAdam"
        if find_spec("torch"):
            from suites.torch_layers import measure_torch_speed

            torch_speed = measure_torch_speed(read_corpus(context.corpus), model.options, seconds=4)
            print_comparison(title, speed, torch_speed, "M/s")
        else:
            print_row(title, f"{speed:.3g} M/s", "skipped: PyTorch is not installed")


def benchmark_phrases(context: Context) -> None:
    sentences, classes, outputs = context.read_sentences(), (Phrases, gensim.models.Phrases), []

    def join_phrases(model: Phrases) -> None:
        outputs.append([model[sentence] for sentence in sentences])

    durations = (measure_seconds(partial(cls, sentences)) for cls in classes)
    print_comparison("learning phrases from lists", *durations)
    durations = (measure_seconds(partial(join_phrases, cls(sentences)), 1) for cls in classes)
    print_comparison("joining them", *durations)
    print_row("sentences joined differently", sum(a != b for a, b in zip(*outputs, strict=True)))


def benchmark_ranks(context: Context) -> None:
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    output = context.directory / "ranks.safetensors"

    def run_ranks(rank_count: int, sg: int) -> list[float]:
        options = json.dumps(context.options | {"sg": sg, "workers": 1})
        program = [sys.executable, "-c", RANK_PROGRAM, context.corpus, output, options]
        return json.loads(run_process(mpiexec, "-n", rank_count, *program))

    for name, sg in MODELS.items():
        for rank_count in 1, 2, 4, 8:
            megabytes = run_ranks(rank_count, sg)[1] / context.epochs / 1e6
            scores = format_quality(context.score_vectors(KeyedVectors.load(output)))
            print_row(f"{name}, {rank_count} ranks", scores, f"{megabytes:.0f} MB per epoch")
        repeats = range(context.scale_size(3))
        speeds = [[run_ranks(rank_count, sg)[0] for rank_count in (2, 1)] for _ in repeats]
        print_comparison(f"{name}, two ranks against one", *np.median(speeds, axis=0), "M/s")
