"""The generated kernel, run as 32 lanes on the CPU by the real launch code."""

import functools
import re
import shutil

import numpy as np
import pytest

pytest.importorskip("cupy", reason="translating the kernel needs CuPy: run nox -s gpu-offline")
if not shutil.which("g++"):
    pytest.skip("the emulator needs g++", allow_module_level=True)

from launchers import EmulatedLauncher, KernelFault
from reference import (
    CASES,
    EPOCH,
    assert_matches_layers,
    make_random_model,
    make_small_corpus,
    run_subword_sync,
)

from w2v_xp.backend import CPU
from w2v_xp.config import Options
from w2v_xp.kernels.gpu import backend as gpu, plan as gpu_plan
from w2v_xp.kernels.gpu.backend import GpuBackend
from w2v_xp.kernels.gpu.subword_sync import make_gpu_sync
from w2v_xp.kernels.subword_sync import sync_subwords


def assert_emulation_matches(
    case, launcher, corpus=None, backend_factory=GpuBackend, segments=None
):
    keywords, options = CASES[case]
    corpus = corpus or make_small_corpus(sentences=40)
    make_backend = functools.partial(
        backend_factory, learning_rate=EPOCH.initial_learning_rate, launcher=launcher
    )
    assert_matches_layers(
        make_random_model(corpus, **keywords),
        corpus,
        options,
        make_backend,
        segments,
        scattered=True,
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("lane_mask", "arch"), [(0, 900), (31, 750)])
def test_matches_the_layers(case, lane_mask, arch, tmp_path):
    # A wide window takes the emulator ten times as long, so that case has fewer sentences.
    corpus = make_small_corpus(sentences=15) if case == "skipgram wide" else None
    assert_emulation_matches(case, EmulatedLauncher(tmp_path, lane_mask, arch), corpus)


def test_a_long_sentence_streams_through_two_buffers(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "PAGE_SIZE", 256)
    corpus = make_small_corpus(sentences=12, longest=150)
    segments = [
        (start, min(len(corpus.ids), start + 256)) for start in range(0, len(corpus.ids), 256)
    ]
    assert len(segments) > 3
    assert_emulation_matches("skipgram", EmulatedLauncher(tmp_path), corpus, segments=segments)


@pytest.mark.parametrize("case", ["skipgram", "cbow hs and negatives"])
def test_damping_scales_the_updates_of_contended_rows(case, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_plan, "choose_warp_count", lambda *_: 2)
    monkeypatch.setattr(gpu_plan, "MAX_CONTENTION", 0.02)

    def backend_factory(*args, **keywords):
        backend = GpuBackend(*args, **keywords)
        assert backend.warps == 2
        frequencies = [t.astype("f") for t in backend.update_frequencies if t.size]
        backend.expected_damping = [
            gpu_plan.compute_damping(t, 2, EPOCH.initial_learning_rate) for t in frequencies
        ]
        assert all(factors.min() < 0.5 for factors in backend.expected_damping)
        return backend

    assert_emulation_matches(case, EmulatedLauncher(tmp_path), backend_factory=backend_factory)


def test_frozen_rows_stay_as_they_are(tmp_path):
    corpus = make_small_corpus()
    model = make_random_model(corpus, sg=1, size=20)
    frozen = np.arange(12) % 2 == 0
    model.in_layer.learning_rate_multipliers = (~frozen).astype("f")
    before = model.word_vecs.copy()
    GpuBackend(model, corpus, Options(sample=0), 0.05, EmulatedLauncher(tmp_path)).train(
        EPOCH, 0, len(corpus.ids)
    )
    assert ((model.word_vecs == before).all(axis=1) == frozen).all()


def test_padding_slots_do_not_update_the_root_of_the_tree(tmp_path):
    assert_emulation_matches("cbow hs and negatives", launcher := EmulatedLauncher(tmp_path))
    assert launcher.library.count_zero_updates() == 0


@pytest.mark.parametrize("size", [3, 100, 300])
def test_the_subword_sync_matches_the_portable_one(size, tmp_path):
    bags, words = [{0, 1, 2}, {2, 3}, set(), {4, 9}], [0, 2, 3]
    methods = make_gpu_sync(size, EmulatedLauncher(tmp_path)), sync_subwords
    np.testing.assert_allclose(
        *(run_subword_sync(bags, words, CPU, m, size) for m in methods), atol=1e-5
    )


def remove_barrier(function, index):
    def mutate(source):
        body = re.search(rf"PRIMITIVE [^\n]* {function}_\d+\(.*?\n}}", source, re.DOTALL)
        barrier = list(re.finditer(r"ops::sync\(\);", body[0]))[index]
        return source[: body.start() + barrier.start()] + source[body.start() + barrier.end() :]

    return mutate


@pytest.mark.parametrize(
    "mutate",
    [
        lambda source: source.replace("sums[0], 8)", "sums[0], 4)"),
        remove_barrier("train_step", 0),
        remove_barrier("train_step", 1),
        remove_barrier("train_chunk", 0),
        lambda source: source.replace("ops::finish_copies();", ""),
    ],
    ids=["wrong shuffle", "before scores", "before updates", "between steps", "after copies"],
)
def test_an_injected_fault_is_detected(mutate, tmp_path):
    with pytest.raises((AssertionError, KernelFault), match=r"Not equal|out of bounds|diverged"):
        assert_emulation_matches("skipgram limited", EmulatedLauncher(tmp_path, mutate=mutate))
