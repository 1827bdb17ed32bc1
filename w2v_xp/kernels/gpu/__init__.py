"""Compiles the shared source with CuPy, and runs it on a GPU's warps."""
