"""Word2vec on NumPy or CuPy. Names are imported on first use, so that start-up stays quick."""

import lazy_loader

__version__ = "0.6.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
