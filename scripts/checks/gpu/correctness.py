"""The untimed parts of the GPU check: tests, compute-sanitizer, and quality beside the CPU."""

import functools
import subprocess
import sys

import numpy as np
from board.tasks import TASKS
from measurement import print_row
from quality import score_vectors

from gpu.context import ROOT, Context, Part, require_program
from w2v_xp import FastText, Word2Vec

TOLERANCE = 0.015
SMALL_TASKS = ("cora", "wiki", "repeats", "padding", "dominant")
SMALL_TASK_SEEDS = (1, 2, 3)
COMMON_OPTIONS = {"epochs": 5, "sample": 1e-3, "workers": 4}
HIERARCHICAL_SOFTMAX = {"hs": 1, "negative": 0}
MODELS = {
    "skipgram": (Word2Vec, {"sg": 1}),
    "cbow": (Word2Vec, {"sg": 0}),
    "skipgram-hs": (Word2Vec, {"sg": 1} | HIERARCHICAL_SOFTMAX),
    "cbow-hs": (Word2Vec, {"sg": 0} | HIERARCHICAL_SOFTMAX),
    "skipgram-subwords": (FastText, {"sg": 1}),
    "cbow-subwords": (FastText, {"sg": 0}),
}


def build_pytest_command(context: Context, *arguments: str) -> list[str]:
    backend = context.device.replace("gpu", "cupy").replace("cpu", "strict")
    return [sys.executable, "-m", "pytest", "-q", "--backend", backend, *arguments]


def run_tests(context: Context) -> bool:
    options = ["-n", "6", "--continue-on-collection-errors", "--tb=short", "-rfE"]
    return not subprocess.call(build_pytest_command(context, *options), cwd=ROOT)


def run_sanitizer(tool: str, context: Context) -> bool:
    sanitizer = [require_program("compute-sanitizer"), "--tool", tool, "--error-exitcode", "1"]
    selection = "matches_the_layers and hs"
    tests = build_pytest_command(context, "tests/kernels", "-k", selection)
    return not subprocess.call([*sanitizer, *tests], cwd=ROOT)


def compare_quality(name: str, context: Context) -> bool:
    """Train one model on text, graphs and repetitive sessions, on the GPU and on the CPU."""
    model_class, options = MODELS[name]
    devices, options = (context.device, "cpu"), COMMON_OPTIONS | options
    models = (model_class(corpus_file=context.corpus, device=d, **options) for d in devices)
    text_scores = np.array(
        [score_vectors(model.wv, context.data_directory / "eval") for model in models]
    )
    scores = dict(zip(("text similarity", "text analogy"), text_scores.T, strict=True))
    for task_name in SMALL_TASKS if model_class is Word2Vec else ():
        task = TASKS[task_name](context.data_directory)
        train = functools.partial(model_class, task.sentences, **options | task.options)
        purities = [
            [task.score(train(device=device, seed=seed).wv)["purity"] for seed in SMALL_TASK_SEEDS]
            for device in devices
        ]
        scores[f"{task_name} purity"] = np.mean(purities, axis=1)
    for measure, (gpu_score, cpu_score) in scores.items():
        print_row(name, measure, f"{context.device} {gpu_score:.3f}", f"cpu {cpu_score:.3f}")
    return all(gpu_score >= cpu_score - TOLERANCE for gpu_score, cpu_score in scores.values())


PARTS: dict[str, Part] = {
    "tests": run_tests,
    **{t: functools.partial(run_sanitizer, t) for t in ("memcheck", "racecheck", "synccheck")},
    **{name: functools.partial(compare_quality, name) for name in MODELS},
}
