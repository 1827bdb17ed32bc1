"""Word vectors apart from any model. `KeyedVectors` delegates to the modules of functions here.

This package never imports Numba.
"""
