"""Limits the number of concurrent warps, and damps the rows that they would overshoot on.

Thousands of warps read the same stale weights. `scripts/checks/lockstep.py` tests these rules.
"""

import math

import numpy as np

from w2v_xp.errors import DeviceError
from w2v_xp.kernels.shared.layout import Variant, get_scratch_sizes

MAX_SHARED_BYTES = 48 * 1024  # the most that a block can declare on every GPU
IN_WORKSPACE = ("tokens", "negatives")  # of unbounded size, so not in shared memory
MIN_STEPS = 8_192  # windows that each warp trains sequentially in a run
MAX_CONTENTION = 2.0  # limits the learning rate times a row's number of concurrent updates


def get_resident_warps(variant: Variant) -> int:
    """Return the number of warps per multiprocessor that the compiler must leave registers for.

    These are the largest numbers at which it spills no register, at 100 and 300 dimensions.
    """
    if variant.sizes.width <= 128:
        return 32 if variant.cbow else 24
    return 12 if variant.sizes.width <= 384 else 8


def get_shared_offsets(variant: Variant) -> dict[str, range]:
    """Return the byte range in a warp's shared memory of each array of its `Scratch`."""
    offsets, start = {}, 0
    for name, (length, dtype) in get_scratch_sizes(variant, 0, 0).items():
        if name not in IN_WORKSPACE and not name.startswith("prefetch"):  # warps do not prefetch
            offsets[name] = range(start, start + -(-length * np.dtype(dtype).itemsize // 16) * 16)
            start = offsets[name].stop
    return offsets


def get_shared_bytes(variant: Variant) -> int:
    """Return the size of the shared memory that one warp needs."""
    return sum(map(len, get_shared_offsets(variant).values()))


def check_shared_memory(variant: Variant) -> None:
    """Raise `DeviceError` if `variant` needs more shared memory than a block can declare."""
    if (needed := get_shared_bytes(variant)) > MAX_SHARED_BYTES:
        raise DeviceError(
            f"one step needs {needed:,} bytes of a GPU's shared memory, but the limit is "
            f"{MAX_SHARED_BYTES:,}: reduce vector_size or negative, or use device 'cpu'"
        )


def choose_warp_count(
    capacity: int, window_count: float, learning_rate: float, frequencies: list[np.ndarray]
) -> int:
    """Return `capacity`, or fewer if each warp would take too few steps, or if the vocabulary is so
    small that most updates would be to damped rows.
    """
    contention = learning_rate * max(map(_compute_median_frequency, frequencies))
    limits = (
        capacity,
        window_count / MIN_STEPS,
        MAX_CONTENTION / max(contention, 1e-9),
    )
    return max(1, int(min(limits)))


def _compute_median_frequency(frequencies: np.ndarray) -> float:
    """Return the update frequency of the row that receives the median update."""
    if not frequencies.any():
        return 0.0
    ordered = np.sort(frequencies)
    return float(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)])


def compute_damping(frequencies: np.ndarray, warps: int, learning_rate: float) -> np.ndarray:
    """Return the factor for each row's update that keeps it within MAX_CONTENTION."""
    return 1 / np.maximum(
        frequencies * ((warps - 1) * learning_rate / MAX_CONTENTION), 1, dtype=np.float32
    )


def compute_chunk_stride(chunk_count: int) -> int:
    """Return a stride such that work index `i` trains chunk `i * stride % chunk_count`.

    That spreads concurrent warps over the whole launch, so they do not contend for a word that is
    frequent in only one region of the corpus.
    """
    stride = max(1, round(chunk_count * 0.618))
    while math.gcd(stride, chunk_count) != 1:
        stride += 1
    return stride
