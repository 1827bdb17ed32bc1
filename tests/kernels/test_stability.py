"""Training neither diverges on repetitive input, nor loses quality with many workers."""

import gc
import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType

import numpy as np
import pytest
from board.tasks import TASKS
from board.training import train_w2v_xp
from hypothesis import given, settings, strategies as st
from quality import compute_cluster_purity, generate_baskets
from reference import make_random_model

from w2v_xp import Word2Vec, read_corpus
from w2v_xp.config import Options
from w2v_xp.kernels.cpu.backend import MAX_PAIRS_PER_CHUNK, CpuBackend
from w2v_xp.kernels.cpu.compiler import jit_with_cache
from w2v_xp.kernels.shared.sampling import scale_to_range

# A few words, each repeated in a run of any length.
RUNS = st.lists(st.tuples(st.integers(0, 11), st.integers(1, 60)), min_size=2, max_size=8)


@pytest.mark.parametrize(
    "options", [{"sg": 1}, {"sg": 0}, {"sg": 1, "negative": 20}, {"hs": 1, "negative": 0}], ids=str
)
@settings(max_examples=25)
@given(st.lists(RUNS, min_size=1, max_size=5), st.integers(1, 50), st.floats(0.025, 0.2))
def test_repetitive_text_does_not_diverge(options, lines, window, alpha):
    text = [[word for word, times in line for _ in range(times)] for line in lines] * 10
    model = Word2Vec(text, window=window, alpha=alpha, sample=0, workers=1, **options)
    assert np.linalg.norm(model.wv.vectors, axis=1).max() < (30 if options.get("sg") else 150)


@pytest.mark.parametrize("batch_size", [None, 64])
def test_lines_of_dashes_leave_all_norms_small(sentences, kernel_device, batch_size):
    text = [["-"] * 40 if i % 20 == 0 else line for i, line in enumerate(sentences)]
    options = {"sg": 1, "sample": 0, "alpha": 0.1, "epochs": 2, "batch_size": batch_size}
    wv = Word2Vec(text, device=kernel_device, **options).wv.to("cpu")
    assert np.linalg.norm(wv.vectors, axis=1).max() < 15  # gensim: 6


def test_the_learning_rate_has_the_same_effect_in_the_layers(sentences):
    options = {"sample": 0, "alpha": 0.01, "epochs": 2, "workers": 1}
    kernel, layers = (Word2Vec(sentences, batch_size=size, **options) for size in (None, 16))
    assert kernel.loss_history[1] < 0.8 * kernel.loss_history[0]
    assert layers.loss_history == pytest.approx(kernel.loss_history, rel=0.05)


@pytest.mark.parametrize("task_name", ["repeats", "padding"])
@pytest.mark.parametrize("sg", [0, 1])
def test_repeats_and_padding_preserve_clusters(task_name, sg):
    task = TASKS[task_name](None)
    wv = Word2Vec(task.sentences, sg=sg, **task.options).wv
    assert task.score(wv)["purity"] > 0.985


@pytest.mark.parametrize("objective", [{}, {"hs": 1, "negative": 0}], ids=str)
def test_64_threads_at_a_high_learning_rate_preserve_clusters(objective):
    wv = train_w2v_xp(read_corpus(generate_baskets(baskets=300_000)), "64", alpha=0.2, **objective)
    assert compute_cluster_purity(wv) > 0.99


def test_padding_keeps_a_small_norm_on_many_ranks():
    task = TASKS["padding"](None)
    wv = train_w2v_xp(read_corpus(task.sentences), "8-ranks", epochs=5, **task.options)
    assert task.score(wv)["purity"] > 0.985
    assert np.linalg.norm(wv.vectors, axis=1).max() < 15  # gensim: 5


@pytest.mark.parametrize(("items", "has_hot_rows"), [(5000, False), (50, True)])
def test_threads_copy_no_row_during_its_warmup(items, has_hot_rows):
    """Round-robin threads on shared rows equal one thread; only hot-row copies make them differ."""
    corpus = read_corpus(generate_baskets(items, baskets=30_000))
    one, four = (
        train_w2v_xp(corpus, concurrency, sample=0, epochs=5).vectors for concurrency in "14"
    )
    assert np.array_equal(one, four) != has_hot_rows


@pytest.fixture(scope="module")
def short_text(shared_data):
    task = TASKS["short-text"](shared_data)
    return read_corpus(task.sentences), task.score


@pytest.mark.parametrize(
    ("concurrency", "min_score"), [("1", 0.49), ("16", 0.488), ("4-ranks", 0.483)]
)
def test_quality_on_real_text(short_text, concurrency, min_score):
    """gensim scores 0.498. Averaging the hot rows gives 0.481 on 16 threads, and 0.469 on ranks."""
    corpus, score = short_text
    wv = train_w2v_xp(corpus, concurrency, epochs=5, sample=1e-3)
    assert score(wv)["similarity"] > min_score


def test_a_very_wide_window_is_trained_in_short_chunks():
    corpus, options = read_corpus([list(range(50)) * 2000]), Options(window=10**6)
    with CpuBackend(make_random_model(corpus, 0, 100), corpus, options, 1) as backend:
        assert backend.min_segment_size * corpus.longest <= MAX_PAIRS_PER_CHUNK


def test_a_corrupt_or_unwritable_kernel_cache_causes_recompilation(tmp_path):
    program = """
import pathlib, sys, numba.core.caching as caching
from w2v_xp.kernels.cpu.compiler import jit_with_cache
from w2v_xp.kernels.shared.sampling import scale_to_range
def count_cache_hits():
    kernel = jit_with_cache(scale_to_range)
    assert kernel(2**63, 10) == 5
    return len(kernel.stats.cache_hits)
assert (count_cache_hits(), count_cache_hits()) == (0, 1)
for pattern in "*.nbi", "*.nbc":
    for size in 0, 40:
        (file,) = pathlib.Path(sys.argv[1]).rglob(pattern)
        file.write_bytes(file.read_bytes()[:size])
        assert (count_cache_hits(), count_cache_hits()) == (0, 1)
def raise_disk_full(*_):
    raise OSError(28, "No space left on device")
file.unlink()
caching.IndexDataCacheFile._open_for_write = raise_disk_full
assert (count_cache_hits(), count_cache_hits()) == (0, 0)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program, tmp_path], env=environment, check=False)
    assert result.returncode == 0


@pytest.mark.parametrize(
    "options",
    [
        {"sg": 1, "optimizer": "momentum"},
        {"sg": 1, "optimizer": "nesterov", "hs": 1},
        {"sg": 1, "batch_size": 8192},
        {"sg": 1, "batch_size": 1024, "alpha": 0.2},
        {"sg": 0, "batch_size": 1024, "alpha": 0.2},
    ],
    ids=str,
)
def test_the_layers_do_not_diverge_on_a_word_that_fills_a_batch(options):
    text = generate_baskets(baskets=5000).astype(str).tolist() + [["-"] * 80] * 400
    wv = Word2Vec(text, vector_size=32, epochs=3, **options).wv
    assert np.linalg.norm(wv.vectors, axis=1).max() < 15


def test_threads_that_compile_together_leave_the_garbage_collector_on():
    def compile_one(constant):
        return jit_with_cache(
            FunctionType(scale_to_range.__code__, scale_to_range.__globals__), constant
        )(2**63, 10)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(compile_one, [uuid.uuid4() for _ in range(3)])) == [5] * 3
    assert gc.isenabled()
