"""Work on one GPU while another is current. `nox -s mock-gpus` runs these without a GPU."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import w2v_xp as w
from w2v_xp.backend import find_device, gpus
from w2v_xp.backend.array_ops import is_all_finite, multiply_transposed, to_padded

CORPUS = np.array([0, 1, 2, 3, 4, 1, 5, 6, 1, 0])
MATRIX = np.arange(28, dtype="f").reshape(7, 4) / 28


@pytest.fixture
def other_gpu(device):
    """A GPU that is not the current one."""
    if not device.is_gpu or gpus.count_gpus() < 2:
        pytest.skip("needs two GPUs")
    yield w.resolve_device(f"gpu:{int(device.handle.id == 0)}")
    assert device.xp.cuda.runtime.getDevice() == device.handle.id


@pytest.fixture
def recording(device):
    """The record of calls to the mock GPUs, with no kernel launch in it yet."""
    if not device.is_gpu or not (plugin := sys.modules.get("gpu_offline.mock_cuda")):
        pytest.skip("needs the mock GPUs: run nox -s mock-gpus")
    plugin.recording.launches.clear()
    return plugin.recording


def fit_model(model, **options):
    w.Trainer(model, w.Adam(0.1)).fit(
        *w.create_contexts_target(model.device.put(CORPUS)), 2, eval_interval=None, **options
    )
    return model.word_vecs


def compute_gradient(layer, *inputs):
    dout = layer.forward(*inputs)
    dx = layer.backward(dout)
    grad = layer.grads[0] if layer.grads else dx
    return grad.dense() if isinstance(grad, w.RowGradient) else grad


OPERATIONS = {
    "SimpleCBOW": lambda device: fit_model(w.SimpleCBOW(7, 4, device=device)),
    "SimpleSkipGram": lambda device: fit_model(
        w.SimpleSkipGram(7, 4, device=device), max_grad=0.01
    ),
    "CBOW": lambda device: fit_model(
        w.CBOW(7, 4, 1, CORPUS, hs=True, device=device), max_grad=0.01
    ),
    "train_step": lambda device: w.Trainer(
        w.SkipGram(7, 4, 1, CORPUS, device=device), w.SGD()
    ).train_step([[0, 2]], [1], max_grad=0.01),
    "predict": lambda device: w.SimpleCBOW(7, 4, device=device).predict([[0, 2]]),
    "MatMul": lambda device: compute_gradient(w.MatMul(device.put(MATRIX.T)), MATRIX.tolist()),
    "Embedding": lambda device: compute_gradient(w.Embedding(device.put(MATRIX)), [1, 1, 2]),
    "EmbeddingDot": lambda device: compute_gradient(
        w.EmbeddingDot(device.put(MATRIX)), [[1.0] * 4], [2]
    ),
    "SoftmaxWithLoss": lambda device: compute_gradient(
        w.SoftmaxWithLoss(), device.put(MATRIX), [1] * 7
    ),
    "SigmoidWithLoss": lambda device: compute_gradient(
        w.SigmoidWithLoss(), device.put(MATRIX[0]), [1] * 4
    ),
    "NegativeSamplingLoss": lambda device: compute_gradient(
        w.NegativeSamplingLoss(device.put(MATRIX), CORPUS, seed=0), device.put(MATRIX[:2]), [1, 2]
    ),
    "HierarchicalSoftmaxLoss": lambda device: compute_gradient(
        w.HierarchicalSoftmaxLoss(device.put(MATRIX), CORPUS), device.put(MATRIX[:2]), [1, 2]
    ),
    "UnigramSampler": lambda device: w.UnigramSampler(
        CORPUS, device=device, seed=0
    ).get_negative_sample([1]),
    "softmax": lambda device: w.softmax(w.sigmoid(device.put(MATRIX))),
    "convert_one_hot": lambda device: w.convert_one_hot(device.put(CORPUS), 7),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_result_matches_the_cpu_and_stays_on_its_gpu(other_gpu, name):
    result = OPERATIONS[name](other_gpu)
    assert find_device(result) == other_gpu
    assert w.to_cpu(result) == pytest.approx(OPERATIONS[name](w.resolve_device("cpu")), abs=1e-4)


@pytest.mark.parametrize("model_class", [w.Word2Vec, w.FastText])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_model_is_trained_saved_and_updated_on_its_gpu(
    other_gpu, sentences, tmp_path, model_class, optimizer
):
    options = {"bucket": 100} if model_class is w.FastText else {}
    options |= {"vector_size": 8, "min_count": 1, "sample": 0, "epochs": 1, "optimizer": optimizer}
    model_class(sentences[:20], device=other_gpu, **options).save(path := tmp_path / "model")
    model = model_class.load(path, device=other_gpu)
    new_sentences = [["a0", "new", "a1", "a2"]] * 5
    model.build_vocab(new_sentences, update=True)
    before = w.to_cpu(model.wv["new"])
    model.train(new_sentences, epochs=1)
    assert find_device(model.wv.vectors) == other_gpu
    assert 0 < np.linalg.norm(w.to_cpu(model.wv["new"]) - before) < np.inf
    assert len(model.wv.most_similar("new")) == len(model.predict_output_word(["new"])) == 10


def test_command_never_selects_another_gpu(recording, corpus_file):
    program = """
import atexit, json, runpy
from gpu_offline import mock_cuda
mock_cuda.install()
from w2v_xp.system import threads
threads.count_usable_cores = lambda *_, **__: 2  # so that worker threads write the text
atexit.register(lambda: print(json.dumps(list(mock_cuda.recording.selected_devices))))
runpy.run_module("w2v_xp", run_name="__main__")
"""
    lines = corpus_file.read_text().splitlines(keepends=True)
    corpus_file.write_text("".join(lines[:200]))  # the emulator is slow
    output = corpus_file.with_name("vectors.txt")
    arguments = ["train", corpus_file, "--device", "gpu:1", "--epochs", "1", "-o", output]
    stdout = subprocess.check_output(
        [sys.executable, "-c", program, *arguments], cwd=Path(__file__).parents[1], timeout=200
    )
    assert json.loads(stdout.splitlines()[-1]) == [1]
    assert len(w.KeyedVectors.load_word2vec_format(output)) == 40


@pytest.mark.parametrize(("has_context", "expected_index"), [(0, 1), (1, 0)])
def test_previous_gpu_is_restored_only_if_in_use(
    recording, device, monkeypatch, has_context, expected_index
):
    cuda = device.xp.cuda
    monkeypatch.setattr(gpus, "_used_indices", set())
    monkeypatch.setattr(cuda.driver, "ctxGetCurrent", lambda: has_context)
    with cuda.Device(0):
        with gpus.activate_gpu(1):
            assert cuda.runtime.getDevice() == 1
        assert cuda.runtime.getDevice() == expected_index


def raise_missing_library():
    raise RuntimeError("libnvrtc.so.13 was not found")


@pytest.mark.parametrize(
    ("get_architectures", "message"),
    [
        (raise_missing_library, r"cannot compile.*libnvrtc.*extra"),
        (lambda: (100, 120), r"too old.*'cuda12'"),
    ],
)
def test_resolve_device_detects_an_unusable_compiler(
    recording, device, monkeypatch, get_architectures, message
):
    monkeypatch.setattr(device.xp.cuda.nvrtc, "getSupportedArchs", get_architectures)
    gpus.check_usable.cache_clear()
    with pytest.raises(w.DeviceError, match=message):
        w.resolve_device("gpu")
    assert w.resolve_device("auto").name == "cpu"


def test_rank_selects_its_gpu_without_checking_the_first(recording, monkeypatch):
    monkeypatch.setattr(gpus, "check_usable", (checked_indices := []).append)
    assert [w.backend.resolve_rank_device(name, 3).name for name in ("gpu", "auto")] == [
        "gpu:1"
    ] * 2
    assert checked_indices == [1, 1]
    assert w.backend.resolve_rank_device("gpu:0", 3).name == "gpu:0"


def test_warp_count_is_the_occupancy_that_cuda_reports(recording, device, monkeypatch):
    from w2v_xp.config import Options
    from w2v_xp.kernels.gpu.backend import GpuBackend

    occupancy = "occupancyMaxActiveBlocksPerMultiprocessor"
    monkeypatch.setattr(device.xp.cuda.driver, occupancy, lambda kernel, threads, memory: 3)
    corpus = w.read_corpus(np.arange(200_000).reshape(-1, 10) % 20_000)
    model = w.CBOW(20_000, 4, 5, counts=corpus.vocabulary.counts, device=device)
    assert GpuBackend(model, corpus, Options(epochs=100), 0.05).warps == 3 * 132


def test_large_array_is_not_copied_through_pinned_memory(recording, device):
    values = np.arange(2**21, dtype=">f8").reshape(2, -1).T
    recording.pinned_sizes.clear()
    for dtype in None, np.float32:
        assert (w.to_cpu(device.put(values, dtype)) == values).all()
    assert recording.pinned_sizes == []


def get_max_copy_size(recording):
    sizes = (launch.element_count for launch in recording.launches if "copy" in launch.name)
    return max(sizes, default=0)


def test_padded_matrix_is_neither_copied_nor_reduced_in_one_block(recording, device):
    values = np.random.default_rng(0).random((5000, 20), "f")
    matrix, queries = to_padded(values, device), device.put(values[:2])
    launches = recording.launches
    assert get_max_copy_size(recording) >= values.size  # copies are recorded
    launches.clear()
    products = w.to_cpu(multiply_transposed(queries, matrix[100:, :]))
    assert get_max_copy_size(recording) <= queries.size
    assert products == pytest.approx(values[:2] @ values[100:].T, rel=1e-5)

    (wv := w.KeyedVectors.from_arrays(list(range(5000)), matrix)).most_similar(0)  # caches norms
    launches.clear()
    wv.most_similar(1)
    assert get_max_copy_size(recording) < matrix.size / 10

    launches.clear()
    assert is_all_finite(matrix)
    assert min(launch.block_count for launch in launches if launch.element_count == matrix.size) > 1
