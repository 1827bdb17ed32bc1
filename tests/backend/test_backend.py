import subprocess
import sys
import threading

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import given, strategies as st

import w2v_xp
from w2v_xp import (
    DeviceError,
    Embedding,
    MatMul,
    Word2Vec,
    backend,
    get_xp,
    resolve_device,
    to_cpu,
    use_device,
)
from w2v_xp.backend import CPU, find_device
from w2v_xp.backend.array_ops import (
    allocate_padded,
    get_address,
    get_padded_buffer,
    is_all_finite,
    multiply_transposed,
    put_rows,
    sum_by_id,
    take_rows,
    to_padded,
)

OTHER = find_device(strict.zeros(1, device=strict.Device("device1")))


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


def test_names_and_arrays_resolve_alike():
    assert get_xp() is get_xp("cpu") is get_xp(np.zeros(1))
    assert get_xp("cpu").__name__ == "array_api_compat.numpy"


def test_arrays_round_trip(device):
    array = device.put([[1.5, 2.5]])
    assert find_device(array) == device
    assert get_xp(array) is device.xp
    assert to_cpu(array).tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize("name", ["cuda", "gpu:", "gpu:-1", "tpu", ""])
def test_an_unknown_device_error_lists_the_valid_names(name):
    with pytest.raises(DeviceError, match="'cpu', 'gpu', 'gpu:N' or 'auto'"):
        resolve_device(name)


def test_a_missing_gpu_fails_before_the_corpus_is_read(no_cupy):
    stream = iter([["a", "b"]])
    with pytest.raises(DeviceError, match=r"CuPy cannot be imported.*cuda1[23]"):
        Word2Vec(stream, device="gpu")
    assert next(stream) == ["a", "b"]


def test_a_gpu_index_out_of_range(monkeypatch):
    monkeypatch.setattr(backend.gpus, "count_gpus", lambda: 2)
    with pytest.raises(DeviceError, match="no gpu:2: choose from gpu:0 to gpu:1"):
        resolve_device("gpu:2")


def test_an_out_of_memory_error_names_the_options():
    with (
        pytest.raises(DeviceError, match=r"not enough memory on cpu.*vector_size"),
        backend.wrap_memory_errors(CPU),
    ):
        allocate_padded(2**40, 10_000, CPU)


def test_auto_logs_its_selection(no_cupy, caplog):
    caplog.set_level("INFO")
    assert resolve_device("auto") == CPU
    assert "chose cpu (no GPU: CuPy cannot be imported)" in caplog.text


def test_the_keyword_overrides_the_scope_which_overrides_the_variable(monkeypatch):
    monkeypatch.setenv("W2V_XP_DEVICE", "nonsense")
    with pytest.raises(DeviceError, match="W2V_XP_DEVICE"):
        resolve_device()
    with use_device(OTHER):
        assert w2v_xp.SimpleCBOW(3, 2).device == OTHER
        assert w2v_xp.SimpleCBOW(3, 2, device="cpu").device == CPU


def test_a_scope_stays_in_its_thread():
    inside, checked = threading.Event(), threading.Event()

    def enter_scope():
        with use_device(OTHER):
            inside.set()
            checked.wait(10)

    thread = threading.Thread(target=enter_scope)
    thread.start()
    inside.wait(10)
    resolved = resolve_device()
    checked.set()
    thread.join()
    assert resolved == CPU


def test_models_on_two_devices_agree_in_one_process():
    models = [w2v_xp.SimpleCBOW(5, 3, device=device) for device in (CPU, OTHER)]
    cpu_loss, other_loss = (float(model.forward([[0, 2]], [1])) for model in models)
    assert cpu_loss == pytest.approx(other_loss)


def test_mixed_devices_are_named():
    weights = OTHER.put(np.zeros((3, 2), "f"))
    for layer, x in (MatMul(weights), np.zeros((1, 3))), (Embedding(weights), np.array([1])):
        with pytest.raises(DeviceError, match=r"device1.* and cpu: move one"):
            layer.forward(x)


@given(st.lists(st.integers(0, 5) | st.just(10**9), min_size=1, max_size=20))
def test_sum_by_id_sums_repeated_ids(device, ids):
    ids, rows = np.array(ids), np.arange(2.0 * len(ids), dtype="f").reshape(-1, 2)
    unique_ids, totals, inverse = map(to_cpu, sum_by_id(device.put(ids), device.put(rows)))
    assert (unique_ids[inverse] == ids).all()
    assert (totals == [rows[ids == i].sum(axis=0) for i in unique_ids]).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 16), (5, 100), (3, 16)])
def test_padded_rows_are_recognised_and_others_copied(shape):
    matrix = allocate_padded(*shape, CPU)
    assert get_address(matrix) % 64 == 0
    assert to_padded(matrix, CPU) is matrix
    assert shape[0] == 1 or get_padded_buffer(matrix[1:]) is get_padded_buffer(matrix[:-1]) is None
    foreign_view = np.ones((shape[0], 112), "f")[:, : shape[1]]
    assert get_padded_buffer(foreign_view) is None
    assert get_padded_buffer(to_padded(foreign_view, CPU)).sum() == foreign_view.size


@given(st.integers(1, 40), st.integers(0, 5), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_products_and_finiteness_of_padded_rows(device, size, first, bad):
    values = np.random.default_rng(size).random((6, size), "f")
    products = multiply_transposed(device.put(values[:2]), to_padded(values, device)[first:, :])
    assert to_cpu(products) == pytest.approx(values[:2] @ values[first:].T, rel=1e-5)
    assert is_all_finite(to_padded(values, device))
    values[first, -1] = bad
    assert not is_all_finite(to_padded(values, device))


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda x: to_padded(x, CPU)])
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize("ids", [[], [2, 0, 2], [[1], [3]], 1])
def test_rows_move_as_indexing_moves_them(layout, dtype, ids):
    matrix, ids = layout(np.arange(12).reshape(4, 3).astype(dtype)), np.array(ids, int)
    expected, rows = matrix.copy(), take_rows(matrix, ids)
    np.testing.assert_array_equal(rows, matrix[ids], strict=True)
    expected[ids] = -rows
    put_rows(matrix, ids, -rows)
    assert (matrix == expected).all()


def test_querying_never_imports_numba():
    code = (
        "import sys, w2v_xp; w2v_xp.KeyedVectors.from_arrays('ab', [[1], [2]]).most_similar('a');"
        "import w2v_xp.io.vector_reader; sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
