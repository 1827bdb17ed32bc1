"""The fused kernel on CPU threads, compiled by Numba."""


def is_jit_enabled() -> bool:
    """Whether Numba compiles, which `NUMBA_DISABLE_JIT=1` prevents. Imports Numba."""
    from numba import config

    return not config.DISABLE_JIT
