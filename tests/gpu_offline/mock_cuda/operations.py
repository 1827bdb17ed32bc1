"""NumPy equivalents of CuPy's kernels. Parameters have the names that they have in CuPy's source.

As in CuPy, an index that is out of bounds wraps around instead of raising IndexError.
"""

from types import SimpleNamespace

import numpy as np

SCAN_BLOCK_SIZE = 512


def view_memory(address, dtype, shape, strides=None):
    """Return an array over the memory at `address`. `strides` are in bytes; None is C order."""
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "data": (int(address), False),
        "typestr": np.dtype(dtype).str,
        "shape": tuple(shape),
        "strides": tuple(strides) if strides else None,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def apply_ufunc(function, input_dtypes, out0, _where=True, **inputs):
    operands = (np.asarray(x).astype(t) for x, t in zip(inputs.values(), input_dtypes, strict=True))
    if function is np.arange:  # the only ufunc that uses the element's index
        start, step = operands
        result = start + step * np.arange(out0.size)
    else:
        result = function(*operands)
    np.copyto(out0, result, casting="unsafe", where=_where)


def apply_reduction(function, _out_ind, _block_stride, **arrays):
    """Reduce to `_out_ind` elements. CuPy has moved the reduced axes to the front."""
    *inputs, output = arrays.values()
    # NumPy sums contiguous rows pairwise, which has the accuracy of the GPU's tree reduction.
    rows = (np.ascontiguousarray(x.reshape(-1, _out_ind).T) for x in inputs)
    output[...] = function(*rows, axis=1).reshape(output.shape)


def fill_array(x, y):
    y[...] = x


def compute_flat_indices(indices, block_size, axis_length, row_size):
    """Return the flat index that each element of `indices` selects along an axis.

    `row_size` elements follow each index of the axis, and `block_size` elements of `indices`
    belong to each index of the axes before it.
    """
    positions = np.arange(indices.size)
    rows = positions // block_size * axis_length + indices.ravel().astype(np.int64) % axis_length
    return rows * row_size + positions % row_size


def take_elements(a, indices, out_block_size, rdim, index_range, out):
    indices = np.broadcast_to(indices, out.shape)
    out.flat = a.flat[compute_flat_indices(indices, out_block_size, index_range, rdim)]


def scatter_update(v, indices, cdim, rdim, adim, a):
    v, indices = np.broadcast_arrays(v, indices)
    a.flat[compute_flat_indices(indices, cdim * rdim, adim, rdim)] = v.ravel()


def scatter_add(v, indices, cdim, rdim, adim, a):
    v, indices = np.broadcast_arrays(v, indices)
    flat_indices = compute_flat_indices(indices, cdim * rdim, adim, rdim)
    np.add.at(a, np.unravel_index(flat_indices, a.shape), v.ravel())


def add_index_offsets(s, len, stride, out):
    out += stride * (s.astype(out.dtype) % len)


def get_masked(a, mask, mask_scanned, out):
    a, mask, mask_scanned = np.broadcast_arrays(a, mask, mask_scanned)
    out.flat[mask_scanned[mask] - 1] = a[mask]


def set_masked(v, mask, mask_scanned, a):
    a[mask] = v.flat[mask_scanned[mask] - 1]


def write_nonzero_indices(**arrays):
    values, _cumulative_counts, indices = arrays.values()
    indices.flat = np.argwhere(values)


def sum_blocks(a, b):
    b[...] = np.add.reduceat(a, np.arange(0, a.size, SCAN_BLOCK_SIZE), dtype=b.dtype)


def scan_array(b, a, out):
    out[...] = np.cumsum(a, dtype=out.dtype)


def search_sorted(x, bins, n_bins, side_is_right, assume_increasing, y):
    y[...] = np.searchsorted(bins, x, "right" if side_is_right else "left")


def mask_repeated_nan(v0, v1):
    v0 &= ~np.isnan(v1)


def write_addresses(base, out):
    offsets = np.tensordot(base.strides, np.indices(base.shape), axes=1)
    out[...] = base.ctypes.data + offsets


def concatenate_same_size(x, base, y):
    shape = y.size // (x.size * base), base
    y.flat = np.hstack([view_memory(address, y.dtype, shape) for address in x])


def concatenate_arrays(x, axis, cum_sizes, x_strides, y):
    targets = np.split(y, cum_sizes[1:], axis)
    for address, strides, target in zip(x, x_strides.tolist(), targets, strict=True):
        target[...] = view_memory(address, y.dtype, target.shape, strides)


# The keys are kernel names without the prefix "cupy_".
UFUNCS = {name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)} | {
    "arange": np.arange,
    "clip": np.clip,
    "copy": np.asarray,
    "where": np.where,
}
REDUCTIONS = {
    "all": np.all,
    "any": np.any,
    "argmax": np.argmax,
    "argmin": np.argmin,
    "count_nonzero": np.count_nonzero,
    "max": np.max,
    "mean": np.mean,
    "min": np.min,
    "prod": np.prod,
    "prod_with_dtype": np.prod,
    "sum": np.sum,
    "sum_with_dtype": np.sum,
    "_norm_ord2": np.linalg.norm,
    "_tensordot_core_mul_sum": np.vecdot,
}
KERNELS = {
    "bsum_shfl": sum_blocks,
    "concatenate": concatenate_arrays,
    "concatenate_same_size": concatenate_same_size,
    "fill": fill_array,
    "getitem_mask": get_masked,
    "mat_ptrs": write_addresses,
    "nonzero_kernel": write_nonzero_indices,
    "nonzero_kernel_incomplete_scan": write_nonzero_indices,
    "prepare_array_indexing": add_index_offsets,
    "scan_btree": scan_array,
    "scan_naive": scan_array,
    "scatter_add": scatter_add,
    "scatter_update": scatter_update,
    "scatter_update_mask": set_masked,
    "searchsorted_kernel": search_sorted,
    "take": take_elements,
    "_unique_update_mask_equal_nan": mask_repeated_nan,
}
