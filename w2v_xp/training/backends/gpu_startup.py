"""Overlapping CUDA's start-up and the kernel's compilation with reading the corpus."""

from contextlib import AbstractContextManager, nullcontext

from w2v_xp.backend import Device, DeviceLike, get_requested_device
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import read_corpus
from w2v_xp.corpus.read_ahead import read_ahead
from w2v_xp.corpus.readers.sources import Source
from w2v_xp.nn.models import CBOW, SkipGram
from w2v_xp.nn.optimizers import Optimizer
from w2v_xp.training.backends.selection import select_backend, should_fuse


def read_during_startup(
    source: Source | None, device: DeviceLike, workers: object
) -> AbstractContextManager[None]:
    """Read `source` in the background, unless `device` is the CPU, which needs no start-up."""
    if source is None or str(get_requested_device(device)).strip().lower() == "cpu":
        return nullcontext()
    # The model reports an invalid value of workers.
    return read_ahead(source, workers if isinstance(workers, int) and workers > 0 else None)


def precompile_kernel(device: Device, optimizer: Optimizer, options: Options) -> None:
    """Compile the GPU kernel for `options`, by creating a backend for a two-word corpus."""
    if device.is_gpu and should_fuse(optimizer, options):
        corpus = read_corpus([[0, 1]], min_count=1)
        network = (SkipGram if options.sg else CBOW)(
            2, options.vector_size, options.window, counts=corpus.vocabulary.counts,
            negative=options.negative, hs=bool(options.hs), device=device,
        )  # fmt: skip
        select_backend(network, optimizer, corpus, options)
