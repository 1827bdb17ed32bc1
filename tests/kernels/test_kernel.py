"""The fused kernel: its step against the layers, and its samples against their distributions."""

import itertools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from hypothesis import given, strategies as st
from quality import compute_cluster_purity, generate_baskets
from reference import (
    CASES,
    EPOCH,
    assert_matches_layers,
    make_random_model,
    make_small_corpus,
    record_steps,
)

from w2v_xp import CBOW, SGD, KeyedVectors, SkipGram, Trainer, Word2Vec, read_corpus
from w2v_xp.config import Options
from w2v_xp.kernels import fused
from w2v_xp.kernels.cpu import backend as cpu_backend, ops as cpu_ops
from w2v_xp.kernels.cpu.backend import CHUNK_SIZE, CpuBackend
from w2v_xp.kernels.gpu import plan as gpu_plan
from w2v_xp.kernels.shared.binding import bind_source
from w2v_xp.kernels.shared.layout import Variant
from w2v_xp.kernels.shared.target import Ops


@pytest.mark.parametrize("long_run", [0, 2**23], ids=["fixed sizes", "runtime sizes"])
@pytest.mark.parametrize("case", CASES)
def test_the_kernel_matches_the_layers(kernel_device, case, long_run, monkeypatch):
    monkeypatch.setattr(cpu_backend, "LONG_RUN", long_run)
    keywords, options = CASES[case]
    corpus = make_small_corpus(sentences=40)
    model = make_random_model(corpus, device=kernel_device, **keywords)
    make_backend = Trainer(model, SGD(EPOCH.initial_learning_rate)).create_backend
    assert_matches_layers(
        model, corpus, options, lambda _, *rest: make_backend(*rest), scattered=kernel_device.is_gpu
    )


@pytest.mark.parametrize("case", ["skipgram limited", "cbow limited"])
def test_the_limited_cases_reach_the_score_change_limit(case):
    def make_unlimited_backend(model, *rest):
        model.step_limit = 1e9
        return CpuBackend(model, *rest)

    keywords, options = CASES[case]
    corpus = make_small_corpus(sentences=40)
    with pytest.raises(AssertionError, match="Not equal"):
        assert_matches_layers(
            make_random_model(corpus, **keywords), corpus, options, make_unlimited_backend
        )


def test_cbow_takes_smaller_steps_at_the_top_of_the_tree(monkeypatch):
    monkeypatch.setattr(fused, "NODE_UPDATES", 500)
    corpus, options = make_small_corpus(sentences=40), Options(sample=0, epochs=4)
    model = make_random_model(corpus, 0, 100, negative=0, hs=True)
    updates = 4 * model.hs_loss.tree.node_counts

    def make_backend(*arguments):
        backend = CpuBackend(*arguments)
        backend.expected_damping = [np.ones(12), (500 / updates.clip(500)) ** 0.5]
        return backend

    assert updates[0] > 2000 > 500 > updates[-2]
    assert_matches_layers(model, corpus, options, make_backend)


def test_short_runs_of_all_sizes_share_a_kernel_and_a_long_run_has_its_own():
    corpus, kernels = make_small_corpus(), []
    for size, negative, epochs in (100, 5, 5), (37, 13, 5), (100, 5, 10**6):
        model = make_random_model(corpus, 1, size, negative=negative)
        with CpuBackend(model, corpus, Options(epochs=epochs), 1) as backend:
            kernels.append(backend.kernel)
    assert kernels[0] is kernels[1] is not kernels[2]


def test_a_loop_of_short_runs_becomes_a_long_run(monkeypatch):
    sentences, is_fixed = [["a", "b", "c"]] * 100, []  # 400 ids, with the sentence breaks
    get_kernel = cpu_backend.get_kernel

    def record_variant(name, variant):
        is_fixed.append(variant.fixed)
        return get_kernel(name, variant._replace(fixed=False))

    monkeypatch.setattr(cpu_backend, "get_kernel", record_variant)
    monkeypatch.setattr(cpu_backend, "LONG_RUN", 1000)
    model = Word2Vec(sentences, epochs=1, sample=0)
    for _ in range(3):
        model.train(sentences, epochs=1)
    assert is_fixed == [False, False, True, True]


def list_steps(corpus, chunk_size=CHUNK_SIZE, sg=0, **options):
    return record_steps(make_random_model(corpus, sg, 100), corpus, Options(**options), chunk_size)


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=6),
    st.integers(1, 14),
    st.integers(1, 30),
    st.booleans(),
)
def test_windows_cross_chunks_but_not_sentences(lengths, window, chunk_size, sg):
    tokens = itertools.count()
    sentences = [list(itertools.islice(tokens, n)) for n in lengths]  # each word is its position
    steps = list_steps(
        read_corpus(sentences, 1), chunk_size, sg, window=window, sample=0, shrink_windows=False
    )
    actual = [(centre, word) for _, centre, context, _ in steps for word in context]
    assert actual == [(a, b) for s in sentences for a in s for b in s if 0 < abs(a - b) <= window]


def test_subsampling_precedes_windowing_at_any_chunk_size():
    corpus = make_small_corpus(sentences=3, longest=600)
    one, many = (
        [step[1:3] for step in list_steps(corpus, chunk_size, sample=0.003, shrink_windows=False)]
        for chunk_size in (CHUNK_SIZE, 7)
    )
    assert one == many
    assert Counter(len(context) for _, context in one).most_common(1)[0][0] == 10


def test_samples_follow_their_distributions():
    corpus = make_small_corpus(sentences=4, longest=60_000)
    counts, steps = corpus.vocabulary.counts, list_steps(corpus, sample=0.02)
    learning_rates, centres, contexts, negatives = zip(*steps, strict=True)
    frequencies = counts / counts.sum()
    assert np.bincount(centres) / counts == pytest.approx(
        np.minimum(1, np.sqrt(0.02 / frequencies) + 0.02 / frequencies), abs=0.02
    )
    assert np.bincount(list(map(len, contexts)))[2::2] / len(steps) == pytest.approx(
        [0.2] * 5, abs=0.01
    )
    noise = np.bincount(np.ravel(negatives)) / (5 * len(steps))
    assert noise == pytest.approx(counts**0.75 / (counts**0.75).sum(), abs=0.005)
    assert learning_rates == pytest.approx(
        np.linspace(EPOCH.initial_learning_rate, EPOCH.final_learning_rate, len(learning_rates)),
        abs=0.001,
    )


def test_windows_that_overlap_do_not_share_negatives():
    corpus = read_corpus([list(range(20_000))], 1)
    negatives = np.array([step[3] for step in list_steps(corpus, sample=0)])
    for distance in range(1, 11):
        assert (negatives[distance:, :, None] == negatives[:-distance, None, :]).any(
            axis=(1, 2)
        ).mean() < 0.01


@pytest.mark.parametrize("model_class", [CBOW, SkipGram])
def test_many_threads_learn_what_one_does(model_class):
    corpus, losses = read_corpus(generate_baskets(baskets=100_000)), []
    for cores in 1, 16:
        trainer = Trainer(model_class(200, 100, 5, counts=corpus.vocabulary.counts), SGD(0.05))
        backend = CpuBackend(trainer.model, corpus, Options(), cores)
        trainer.create_backend = lambda *_, backend=backend: backend
        trainer.fit_corpus(corpus)
        assert backend.thread_count == cores
        assert (
            compute_cluster_purity(
                KeyedVectors.from_arrays(corpus.vocabulary.keys, trainer.model.word_vecs)
            )
            > 0.99
        )
        losses.append(trainer.loss_list[-1])
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_skipgram_keeps_a_graphs_communities(kernel_device):
    """Purity falls to 0.8 if a window's pairs are applied simultaneously, not sequentially."""
    random, community = np.random.default_rng(0), np.arange(500) // 50
    edges = np.triu(
        random.random((500, 500)) < np.where(community[:, None] == community, 0.3, 0.01), 1
    )
    edges |= edges.T
    neighbours, degrees = np.argsort(~edges, axis=1), edges.sum(axis=1)
    walks = [random.integers(500, size=5000)]
    for _ in range(79):
        walks.append(neighbours[walks[-1], random.integers(degrees[walks[-1]])])
    model = Word2Vec(np.array(walks).T, sg=1, window=10, epochs=3, workers=1, device=kernel_device)
    assert compute_cluster_purity(model.wv, 50) > 0.88


@given(st.integers(1, 5000))
def test_the_stride_visits_every_chunk(chunk_count):
    assert (
        len(set(np.arange(chunk_count) * gpu_plan.compute_chunk_stride(chunk_count) % chunk_count))
        == chunk_count
    )


def test_short_runs_and_small_vocabularies_get_fewer_warps():
    zipf = 1 / np.arange(100, 90_000)
    large, catalogue = [30 * zipf / zipf.sum()], [np.full(200, 30 / 200)]
    assert gpu_plan.choose_warp_count(132 * 32, 1e9, 0.05, large) == 132 * 32
    assert gpu_plan.choose_warp_count(132 * 32, 1e5, 0.05, large) < 20
    assert gpu_plan.choose_warp_count(132 * 32, 1e9, 0.05, catalogue) < 300


def test_blocks_of_the_other_width_match_the_layers_within_bounds():
    """AVX-512 and narrower CPUs get different code. The other tests run this machine's."""
    floats = 16 if cpu_ops.BLOCK == 8 else 8
    program = f"""
from unittest import mock
with mock.patch("numba.config.CPU_FEATURES", "{"+" if floats == 16 else "-"}avx512f"):
    from w2v_xp.kernels.cpu import ops as cpu_ops
assert cpu_ops.BLOCK == {floats}
from reference import *
from w2v_xp.kernels.cpu import backend
for case, backend.LONG_RUN in ("skipgram", 0), ("cbow hs and negatives", 0), ("cbow sum", 2**23):
    corpus, (keywords, options) = make_small_corpus(), CASES[case]
    assert_matches_layers(make_random_model(corpus, **keywords), corpus, options, CpuBackend)
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[1], env=environment, check=False
    )
    assert result.returncode == 0


def test_two_helpers_with_one_name_are_rejected():
    entry = ModuleType("entry")
    entry.compute_scores = lambda: None
    with pytest.raises(NameError, match=r"entry\.compute_scores clashes"):
        bind_source(str, cpu_ops, Variant.create(cbow=True, size=1, negative=1, hs=False), entry)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_each_target_has_every_operation(target):
    ops = pytest.importorskip(f"w2v_xp.kernels.{target}.ops", exc_type=ImportError)
    declared = [*Ops.__annotations__, *(name for name in vars(Ops) if name[0] != "_")]
    assert [name for name in declared if not hasattr(ops, name)] == []


def test_a_model_that_changes_the_step_has_no_fused_one():
    class Doubling:
        def backward(self, dout=1):
            super().backward(2 * dout)

    base_classes = [(CBOW,), (SkipGram,), (Doubling, CBOW)]
    assert [type("Custom", bases, {}).fused_step for bases in base_classes] == [
        "cbow",
        "skipgram",
        None,
    ]
    assert type("Custom", (CBOW,), {"forward": lambda *_: 0}).fused_step is None
