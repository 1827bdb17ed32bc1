"""The timed parts of the GPU check."""

import functools
import subprocess
import sys
import time
import timeit
from pathlib import Path

from measurement import measure_training, print_row
from quality import score_vectors

from gpu.context import Context, Part, require_program
from gpu.correctness import MODELS
from w2v_xp import KeyedVectors, Word2Vec, read_corpus, resolve_device
from w2v_xp.backend.array_ops import RandomGenerator, allocate_padded
from w2v_xp.system.threads import count_usable_cores

QUERY_ROW_COUNT = 1_000_000
MIN_SIMILARITY_RATIO = 0.95  # of the command's vectors on the GPU to those on the CPU


def measure_speed(model_class: type[Word2Vec], corpus: Path, **options: object) -> str:
    """Return the throughput of the median epoch, in corpus tokens before subsampling."""
    return f"{measure_training(model_class, corpus, **{'epochs': 3} | options)[1]:.1f} M words/s"


def time_kernel(context: Context) -> bool:
    cases = MODELS | {"skipgram, dimension 300": (Word2Vec, {"sg": 1, "vector_size": 300})}
    for name, (model_class, options) in cases.items():
        speeds = (
            measure_speed(model_class, corpus, device=context.device, **options)
            for corpus in (context.corpus, context.tenfold_corpus)
        )
        print_row(name, *speeds)
    return True


def time_command(context: Context) -> bool:
    """Time the command from start to written file, after one run has filled the caches."""
    output, similarities = context.work_directory / "vectors.bin", []
    for device in context.device, "cpu":
        for corpus, run_count in (context.tenfold_corpus, 2), (context.corpus, 2):
            command = [sys.executable, "-m", "w2v_xp", "train", corpus, "--model", "skipgram"]
            command += ["--quiet", "--device", device, "-o", output]
            run = functools.partial(subprocess.run, command, check=True)
            duration = timeit.repeat(run, number=1, repeat=run_count)[-1]
            scores = score_vectors(
                KeyedVectors.load_word2vec_format(output), context.data_directory / "eval"
            )
            print_row(corpus.name, device, f"{duration:.2f} s", "{:.3f}, {:.3f}".format(*scores))
        similarities.append(scores[0])
    return similarities[0] >= MIN_SIMILARITY_RATIO * similarities[1]


def time_reading(context: Context) -> bool:
    read_corpus(context.corpus)
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    token_count = read_corpus(context.tenfold_corpus).tokens
    duration, cpu_time = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    speed = f"{token_count / duration / 1e6:.0f} M tokens/s"
    print_row(
        f"{count_usable_cores()} cores", speed, f"{duration:.2f} s", f"{cpu_time:.1f} s of CPU"
    )
    return True


def time_cpu_threads(context: Context) -> bool:
    for workers in (count for count in (16, 8, 4, 2, 1) if count <= count_usable_cores()):
        options = {"workers": workers, "device": "cpu", "epochs": 3 if workers > 2 else 1}
        speeds = (measure_speed(Word2Vec, context.corpus, sg=sg, **options) for sg in (1, 0))
        print_row(f"{workers} threads: skip-gram, CBOW", *speeds)
    return True


def time_layers(context: Context) -> bool:
    for sg, name in enumerate(("cbow", "skipgram")):
        options = {"sg": sg, "optimizer": "adam", "epochs": 1, "device": context.device}
        print_row(f"{name} with Adam", measure_speed(Word2Vec, context.corpus, **options))
    return True


def time_queries(context: Context) -> bool:
    keys, neighbours = [f"w{i}" for i in range(QUERY_ROW_COUNT)], []
    for device in map(resolve_device, (context.device, "cpu")):
        matrix = allocate_padded(len(keys), 100, device)  # the layout of a trained model
        RandomGenerator(0, device).fill_symmetric(matrix, 1)
        wv = KeyedVectors.from_arrays(keys, matrix)
        neighbours.append([key for key, _ in wv.most_similar("w0")])
        single = min(timeit.repeat(functools.partial(wv.most_similar, "w1"), number=1, repeat=9))
        query_batch = functools.partial(wv.most_similar_batch, keys[:1000])
        batch = min(timeit.repeat(query_batch, number=1, repeat=2))
        print_row(device.name, f"one query {1e3 * single:.2f} ms", f"1,000 queries {batch:.3f} s")
    return neighbours[0] == neighbours[1]


def profile_kernel(context: Context) -> bool:
    """Save Nsight Compute's report on one launch of the skip-gram kernel."""
    report = context.output_directory / "skipgram-kernel"
    command = [require_program("ncu"), "--clock-control=none", "--set=full", "--force-overwrite"]
    command += ["--kernel-name=train_warp", "--launch-skip=1", "--launch-count=1", "-o", report]
    command += [sys.executable, "-m", "w2v_xp", "train", context.corpus, "--model", "skipgram"]
    command += ["--quiet", "--device", context.device, "-o", context.work_directory / "v.bin"]
    return not subprocess.call(command)


PARTS: dict[str, Part] = {
    "kernel": time_kernel,
    "command": time_command,
    "reading": time_reading,
    "cpu-threads": time_cpu_threads,
    "queries": time_queries,
    "layers": time_layers,
    "profile": profile_kernel,
}
