"""gensim's `vectors_lockf`: per-row update multipliers. Row `i` uses entry `i % length`."""

import numpy as np
from numpy.typing import ArrayLike

from w2v_xp.backend import to_cpu
from w2v_xp.backend.array_ops import suppress_overflow_warnings
from w2v_xp.errors import OptionError


def check_lock_factors(values: ArrayLike) -> np.ndarray:
    """Return `values` as float32. A float32 array is not copied, so later edits to it apply."""
    try:
        with suppress_overflow_warnings():
            factors = np.atleast_1d(to_cpu(values).astype(np.float32, copy=False))
    except (TypeError, ValueError):
        factors = np.zeros(0, np.float32)
    if factors.ndim != 1 or not len(factors) or not (np.isfinite(factors) & (factors >= 0)).all():
        raise OptionError(
            "vectors_lockf must be a list of finite numbers >= 0, one per key or one for all: "
            "0 locks a vector and 1 lets it train"
        )
    return factors


def expand_lock_factors(factors: np.ndarray, row_count: int) -> np.ndarray:
    """Return a new array with each row's factor. Validates again, since edits may be in place."""
    return check_lock_factors(factors)[np.arange(row_count) % len(factors)]
