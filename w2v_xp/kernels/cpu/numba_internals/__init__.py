"""Everything that relies on Numba's private API. pyproject.toml bounds Numba's version for it.

docs/architecture.md gives the time that each module saves.
"""

from w2v_xp.kernels.cpu.numba_internals.cache import attach_cache
from w2v_xp.kernels.cpu.numba_internals.pipeline import KernelPipeline, inlined
from w2v_xp.kernels.cpu.numba_internals.struct_pointers import get_address, to_struct_pointer

__all__ = ["KernelPipeline", "attach_cache", "get_address", "inlined", "to_struct_pointer"]
