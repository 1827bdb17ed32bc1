import array_api_strict
import numpy as np
import pytest
from hypothesis import given, strategies as st

from w2v_xp import to_cpu
from w2v_xp.vectors.top_k import select_top_k


@given(st.integers(1, 12_000), st.integers(1, 12), st.integers(0, 9))
def test_top_k_equals_the_prefix_of_a_sort(device, column_count, k, seed):
    scores = np.random.default_rng(seed).integers(-500, 500, (3, column_count)).astype("f")
    top_scores, columns = map(to_cpu, select_top_k(device.put(scores), k))
    assert np.array_equal(top_scores, -np.sort(-scores)[:, :k])
    assert (np.take_along_axis(scores, columns, 1) == top_scores).all()
    assert all(len(set(row)) == len(row) for row in columns.tolist())


@pytest.mark.parametrize("column_count", [160, 639, 16_384, 1_000_003])
def test_a_library_without_argpartition_sorts_only_short_rows(monkeypatch, column_count):
    sorted_widths, argsort = [], array_api_strict.argsort

    def record_argsort(scores, axis):
        sorted_widths.append(scores.shape[axis])
        return argsort(scores, axis=axis)

    monkeypatch.setattr(array_api_strict, "argsort", record_argsort)
    scores = np.random.default_rng(0).permutation(column_count).astype("f")[None, :]
    top_scores, _ = select_top_k(array_api_strict.asarray(scores), 10)
    assert to_cpu(top_scores)[0].tolist() == [column_count - 1 - i for i in range(10)]
    assert max(sorted_widths) < 160
