"""Results do not depend on the blocks or on the threads."""

import threading

import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp import to_cpu
from w2v_xp.backend import blocks
from w2v_xp.backend.array_ops import sum_weighted_rows, take_masked_rows, to_padded
from w2v_xp.backend.blocks import WorkerPool, apply_in_blocks, map_parallel, split_rows
from w2v_xp.backend.intervals import Intervals


@given(st.integers(0, 50), st.integers(0, 2**19))
def test_blocks_contain_each_row_once(rows, row_size):
    assert [i for block in split_rows(rows, row_size) for i in range(rows)[block]] == [*range(rows)]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_blocks_give_the_unblocked_result(count):
    a, b = np.arange(60).reshape(20, 3), np.arange(20)
    with WorkerPool(count) as pool, pool.activate():
        result = apply_in_blocks(
            lambda a, b: a.sum(axis=1) * b, a, b, row_size=blocks.BLOCK_ELEMENTS // 3
        )
        assert map_parallel(lambda i: map_parallel(abs, [-i, i]), [1, 2]) == [[1, 1], [2, 2]]
    assert result.tolist() == (a.sum(axis=1) * b).tolist()


def test_a_worker_has_the_callers_error_settings_and_its_error_is_raised():
    both, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def work(_):
        both.wait()
        return threading.get_ident() == caller or np.ones(1) / 0

    with (
        WorkerPool(1) as pool,
        pool.activate(),
        np.errstate(divide="raise"),
        pytest.raises(FloatingPointError),
    ):
        map_parallel(work, [0, 1])


@pytest.mark.parametrize("layout", ["plain", "padded", "columns"])
def test_rows_are_summed_and_masked(device, layout):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(7, 5)).astype("f")
    ids, coefficients = random.integers(7, size=(4, 3)), random.integers(3, size=(4, 3)).astype("f")
    stored = device.put(np.asfortranarray(matrix) if layout == "columns" else matrix)
    stored = to_padded(stored, device) if layout == "padded" else stored
    arguments = stored, device.put(ids.copy()), device.put(coefficients.copy())
    expected = (coefficients[..., None] * matrix[ids]).sum(axis=1)
    assert to_cpu(sum_weighted_rows(*arguments)) == pytest.approx(expected, abs=1e-5)
    assert (to_cpu(arguments[1]) == ids).all()
    assert (to_cpu(arguments[2]) == coefficients).all()
    masked = take_masked_rows(*arguments[:2], device.put(coefficients > 0))
    assert (to_cpu(masked) == matrix[ids] * (coefficients > 0)[..., None]).all()


@given(st.lists(st.floats(0, 1), max_size=20), st.lists(st.floats(0, 1), max_size=20))
def test_intervals_match_searchsorted(device, edges, points):
    edges, points = np.sort(edges), np.array([0.0, 1.0, *edges, *points])
    result = Intervals(device.put(edges)).find(device.put(points))
    assert to_cpu(result).tolist() == np.searchsorted(edges, points, side="right").tolist()
