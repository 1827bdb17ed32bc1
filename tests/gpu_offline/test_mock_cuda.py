"""The mock GPUs give NumPy's results, and report a kernel that they cannot run."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from w2v_xp import to_cpu

pytestmark = pytest.mark.skipif(
    "gpu_offline.mock_cuda" not in sys.modules, reason="needs the mock GPUs: run nox -s mock-gpus"
)

MATRIX = np.random.default_rng(0).normal(size=(30, 40)).astype("f")
INDICES = np.array([3, 0, 3, -1])


def assign_elements(array, key, values):
    array[key] = values
    return array


def add_rows(xp, matrix, indices):
    xp.add.at(matrix, indices, matrix[4:8].copy())
    return matrix


OPERATIONS = {
    "ufuncs": lambda xp, x, i: xp.where(x > 0, xp.exp(x.T).T, xp.clip(x, -1, 0) * 2),
    "cast": lambda xp, x, i: (10 * x).astype("i4") // 3,
    "arange": lambda xp, x, i: xp.arange(3, 20, 4),
    "sum": lambda xp, x, i: x.reshape(5, 6, 40)[:, ::2].sum(axis=(0, 2)),
    "argmax": lambda xp, x, i: x.argmax(axis=1),
    "norm": lambda xp, x, i: xp.linalg.norm(x, axis=0),
    "cumsum": lambda xp, x, i: xp.cumsum(x > 0),
    "take": lambda xp, x, i: x[::2, i],
    "take pairs": lambda xp, x, i: x[i, i[::-1]],
    "scatter": lambda xp, x, i: assign_elements(x, (slice(None), i[1:]), x[:, 5:8].copy()),
    "scatter add": add_rows,
    "get masked": lambda xp, x, i: x[x[:, 0] > 0],
    "set masked": lambda xp, x, i: assign_elements(x, x > 0, -x[x > 0]),
    "fill masked": lambda xp, x, i: assign_elements(x, x > 0, 7),
    "nonzero": lambda xp, x, i: xp.stack(xp.nonzero(x > 1)),
    "unique": lambda xp, x, i: xp.unique(i),
    "sort": lambda xp, x, i: xp.sort(x, axis=0),
    "argsort": lambda xp, x, i: xp.argsort(x),
    "searchsorted": lambda xp, x, i: xp.searchsorted(xp.arange(5), i, side="right"),
    "concatenate same size": lambda xp, x, i: xp.concatenate([x, -x] * 10, axis=1),
    "concatenate": lambda xp, x, i: xp.concatenate([x, x[:, ::3]] * 10, axis=1),
    "dot": lambda xp, x, i: x[0] @ x[1],
    "matmul": lambda xp, x, i: x[:7] @ x.T,
    "matmul float64": lambda xp, x, i: x.T.astype("d") @ x[:, :3],
    "matmul broadcast": lambda xp, x, i: x.reshape(2, 3, 5, 40) @ x[:4].reshape(2, 1, 40, 2),
    "matmul batches": lambda xp, x, i: x.reshape(6, 5, 40) @ x.reshape(6, 40, 5),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_matches_numpy(device, name):
    import cupy

    result = to_cpu(OPERATIONS[name](cupy, device.put(MATRIX), device.put(INDICES)))
    expected = OPERATIONS[name](np, MATRIX.copy(), INDICES)
    np.testing.assert_allclose(result, expected, atol=1e-4, strict=True)


def test_unknown_kernel_fails_the_test_and_the_process(device, tmp_path):
    statement = (
        "import cupy; cupy.ElementwiseKernel('T x', 'T y', 'y = x', 'unknown')(cupy.ones(1))"
    )
    (tmp_path / "test_kernel.py").write_text(f"def test_kernel():\n    {statement}\n")
    for arguments in (
        ["-m", "pytest", "-p", "gpu_offline.mock_cuda", tmp_path],
        ["-c", f"from gpu_offline import mock_cuda; mock_cuda.install(); {statement}"],
    ):
        process = subprocess.run(
            [sys.executable, *arguments],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert process.returncode != 0
        assert "no NumPy equivalent of CuPy's kernel unknown(x, y, _ind)" in process.stdout
