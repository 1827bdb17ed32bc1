"""Training speed and quality at the usual settings."""

import time
from functools import partial

import gensim
import numpy as np
from measurement import (
    CLI,
    format_flags,
    format_quality,
    measure_process,
    measure_seconds,
    measure_training,
    print_comparison,
    print_row,
    run_process,
)
from quality import MODELS

from suites.context import Context
from w2v_xp import KeyedVectors, Word2Vec, read_corpus
from w2v_xp.config import Options
from w2v_xp.training.backends.windows import WindowSampler

MODEL_CLASSES = Word2Vec, gensim.models.Word2Vec
# The quickest options to reach gensim's scores on another corpus; see docs/benchmarks.md.
QUICK_OPTIONS = {"model": "cbow", "alpha": 0.075, "sample": 3e-4, "window": 8}
MAX_QUICK_EPOCHS = 10


def _compare_training(
    context: Context, name: str, **options: int
) -> tuple[list[np.ndarray], float]:
    """Return each library's scores, and gensim's time from the corpus file to saved vectors."""
    speeds, scores = [], []
    for model_class in MODEL_CLASSES:
        start_time = time.perf_counter()
        model, speed = measure_training(
            model_class, context.corpus, sg=MODELS[name], **context.options | options
        )
        model.wv.save_word2vec_format(str(context.directory / "v.bin"), binary=True)
        total_seconds = time.perf_counter() - start_time
        speeds.append(speed)
        scores.append(context.score_vectors(model.wv))
    print_comparison(f"{name}, training", *speeds, "M/s")
    print_row(f"{name}, quality", *map(format_quality, scores))
    return scores, total_seconds


def benchmark_training(context: Context) -> None:
    for name in MODELS:
        scores, gensim_seconds = _compare_training(context, name)
        flags = ["-q", "-o", context.directory / "v.bin", *format_flags(context.options)]
        command = [*CLI, "train", context.corpus, "--model", name, *flags]
        seconds = measure_seconds(partial(run_process, *command))
        print_comparison(f"{name}, end to end", seconds, gensim_seconds)
        context.add_chart_bar(name, "w2v_xp", context.corpus, seconds, scores[0])
        context.add_chart_bar(name, "gensim", context.corpus, gensim_seconds, scores[1])


def benchmark_time_to_quality(context: Context) -> None:
    """Add epochs until both scores of gensim's default skip-gram are reached."""
    output, start_time = context.directory / "v.bin", time.perf_counter()
    model = gensim.models.Word2Vec(corpus_file=str(context.corpus), sg=1, workers=context.threads)
    model.wv.save_word2vec_format(str(output), binary=True)
    gensim_seconds, target = time.perf_counter() - start_time, context.score_vectors(model.wv)
    print_row("gensim's default skipgram", format_quality(target))
    for epochs in range(1, MAX_QUICK_EPOCHS + 1):
        flags = format_flags(QUICK_OPTIONS | {"epochs": epochs, "workers": context.threads})
        job = partial(run_process, *CLI, "train", context.corpus, "-q", "-o", output, *flags)
        job()
        scores = context.score_vectors(KeyedVectors.load(output))
        print_row(f"epochs={epochs}", format_quality(scores))
        if (scores >= target).all():
            print_comparison("time to quality", measure_seconds(job, 5), gensim_seconds)
            return
    print_row("time to quality", "not reached")


def benchmark_hierarchical_softmax(context: Context) -> None:
    for name in MODELS:
        _compare_training(context, name, hs=1, negative=0)


def benchmark_dimension_300(context: Context) -> None:
    for name, sg in MODELS.items():
        options = context.options | {"sg": sg, "vector_size": 300, "epochs": min(3, context.epochs)}
        speeds = (measure_training(cls, context.corpus, **options)[1] for cls in MODEL_CLASSES)
        print_comparison(f"{name}, dimension 300", *speeds, "M/s")


def benchmark_token_lists(context: Context) -> None:
    sentences = context.read_sentences()
    jobs = [partial(cls, sentences, sg=1, **context.options) for cls in MODEL_CLASSES]
    jobs[0]()  # loads the kernel
    print_comparison("skipgram, end to end from lists", *(measure_seconds(job, 1) for job in jobs))


def benchmark_reading(context: Context) -> None:
    def build_vocab(model_class: type) -> None:
        model_class(**context.options).build_vocab(corpus_file=str(context.corpus))

    durations = (measure_seconds(partial(build_vocab, cls), 5) for cls in MODEL_CLASSES)
    print_comparison("text to ids, against build_vocab", *durations)
    repeated = context.directory / "repeated.txt"
    repeated.write_bytes(context.corpus.read_bytes() * 10)
    flags = [
        "-q",
        "-o",
        context.directory / "v.bin",
        *format_flags(context.options | {"epochs": 1}),
    ]
    run_process(*CLI, "train", context.corpus, *flags)  # compiling would add to the peak
    for title, corpus, min_count in ("the corpus", context.corpus, 5), ("10 copies", repeated, 50):
        usage = measure_process(*CLI, "train", corpus, "--min-count", min_count, *flags)
        memory = f"peak {usage.peak_mb:.0f} MB", f"heap {usage.heap_mb:.0f} MB"
        print_row(f"one epoch on {title}", f"{usage.seconds:.1f} s", *memory)


def benchmark_threads(context: Context) -> None:
    for name, sg in MODELS.items():
        speeds = [
            measure_training(Word2Vec, context.corpus, sg=sg, workers=workers, epochs=3)[1]
            for workers in (context.threads, 1)
        ]
        print_comparison(f"{name}, {context.threads} threads against one", *speeds, "M/s")
        if sg:
            _compare_with_peak_flops(context, speeds[0])


def _compare_with_peak_flops(context: Context, speed: float) -> None:
    """A large matrix product stands for the CPU's peak rate."""
    corpus, options = read_corpus(context.corpus), Options(sample=context.options["sample"])
    random = np.random.default_rng(0)
    windows = WindowSampler(corpus, options).sample_windows(random, 0, len(corpus.ids))
    scores_per_token = np.sum(windows.left + windows.right) * (1 + options.negative) / corpus.tokens
    flops_per_score = 3 * 2 * options.vector_size  # three products, of multiply-adds
    matrix = np.ones((context.scale_size(4096),) * 2, np.float32)
    peak_flops = 2 * len(matrix) ** 3 / measure_seconds(lambda: matrix @ matrix, 7)
    gflops = speed * scores_per_token * flops_per_score / 1e3
    print_comparison("skipgram against a matrix product", gflops, peak_flops / 1e9, "GFLOP/s")
