"""The functions of cuBLAS, Thrust and NVRTC that CuPy calls for this project."""

import sys
from functools import partial
from types import ModuleType

import numpy as np
from cupy_backends.cuda import libs
from cupy_backends.cuda.api import runtime

from .operations import view_memory
from .recording import KernelLaunch, recording

CUDA_DTYPES = {
    runtime.CUDA_R_16F: np.float16,
    runtime.CUDA_R_32F: np.float32,
    runtime.CUDA_R_64F: np.float64,
}


def view_matrices(matrix, shape, is_transposed=False):
    """Return cuBLAS's column-major matrices as an array of `shape`: (batch, rows, columns)."""
    address, cuda_dtype, leading_dimension, batch_stride = matrix
    batch_size, row_count, column_count = shape
    if is_transposed:
        return view_matrices(matrix, (batch_size, column_count, row_count)).mT
    if leading_dimension < max(1, row_count):
        raise ValueError(f"cuBLAS rejects {leading_dimension=} with {row_count=}")
    dtype = np.dtype(CUDA_DTYPES[cuda_dtype])
    strides = [dtype.itemsize * stride for stride in (batch_stride, 1, leading_dimension)]
    return view_memory(address, dtype, shape, strides)


def multiply_batches(_handle, transpose_a, transpose_b, m, n, k, alpha, *arguments):
    """cublasGemmStridedBatchedEx: C = alpha A B + beta C. Each matrix takes four arguments."""
    a, b, c = arguments[0:4], arguments[4:8], arguments[9:13]
    beta, batch_size = arguments[8], arguments[13]
    a = view_matrices(a, (batch_size, m, k), transpose_a)
    b = view_matrices(b, (batch_size, k, n), transpose_b)
    c = view_matrices(c, (batch_size, m, n))
    alpha, beta = (view_memory(x, np.promote_types(c.dtype, "f4"), ()) for x in (alpha, beta))
    with np.errstate(all="ignore"):
        c[...] = alpha * (a @ b) + (beta * c if beta else 0)  # with beta=0, C is not read


def multiply_matrices(*arguments):
    """cublasGemmEx: a batch of one, whose matrices have no batch stride."""
    head, a, b, c = arguments[:7], arguments[7:10], arguments[10:13], arguments[14:17]
    multiply_batches(*head, *a, 0, *b, 0, arguments[13], *c, 0, 1)


def multiply_pointer_batches(cuda_dtype, *arguments):
    """cublas<t>gemmBatched: each of A, B and C is an array of addresses and a leading dimension."""
    head, (a, lda, b, ldb, beta, c, ldc, batch_size) = arguments[:7], arguments[7:]
    addresses = (view_memory(x, np.uint64, (batch_size,)) for x in (a, b, c))
    for a, b, c in zip(*addresses, strict=True):
        multiply_matrices(*head, a, cuda_dtype, lda, b, cuda_dtype, ldb, beta, c, cuda_dtype, ldc)


def record_launches(function):
    """Wrap `function` so that each call counts as one kernel launch."""

    def call_function(*arguments):
        function(*arguments)
        recording.launches.append(KernelLaunch("gemm"))

    return call_function


CUBLAS_MEMBERS = {
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_GEMM_DEFAULT_TENSOR_OP": 99,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_32F_PEDANTIC": 69,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_64F_PEDANTIC": 71,
    "create": lambda: 1,
    "destroy": lambda handle: None,
    "gemmEx": record_launches(multiply_matrices),
    "gemmStridedBatchedEx": record_launches(multiply_batches),
    "sgemmBatched": record_launches(partial(multiply_pointer_batches, runtime.CUDA_R_32F)),
    "dgemmBatched": record_launches(partial(multiply_pointer_batches, runtime.CUDA_R_64F)),
}


def sort_rows(dtype, data, _keys, shape, *_):
    view_memory(data, dtype, shape).sort()


def argsort_rows(dtype, indices, data, _keys, shape, *_):
    view_memory(indices, np.int64, shape)[...] = view_memory(data, dtype, shape).argsort(
        stable=True
    )
    sort_rows(dtype, data, _keys, shape)  # Thrust sorts the values too


def compile_module(source, *_, **__):
    """Skip NVRTC, and pass the CUDA source itself to `runtime.load_module`."""
    from cupy.cuda.function import Module

    module = Module()
    module.load(source.encode())
    return module


def install():
    """Import CuPy, and replace its libraries. `runtime.install` must have been called."""
    from cupy.cuda import compiler, thrust

    compiler._compile_module_with_cache = compile_module
    thrust.sort, thrust.argsort = sort_rows, argsort_rows
    # The real module links to libcublas, which need not be installed.
    libs.cublas = ModuleType(f"{libs.__name__}.cublas")
    vars(libs.cublas).update(CUBLAS_MEMBERS)
    sys.modules[libs.cublas.__name__] = libs.cublas
