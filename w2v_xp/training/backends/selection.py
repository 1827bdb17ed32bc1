"""The choice of a training backend: the fused kernel where it applies, or else the layers."""

from w2v_xp.backend import find_device
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.errors import ArrayError
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.kernels.cpu import is_jit_enabled
from w2v_xp.nn.base import Network, WindowModel
from w2v_xp.nn.optimizers import SGD, Optimizer
from w2v_xp.training.backends.layers import TileBackend, WindowBackend


def is_plain_sgd(optimizer: Optimizer) -> bool:
    """Whether `optimizer` is `SGD`, or a subclass that overrides neither `rule` nor `update`."""
    return isinstance(optimizer, SGD) and all(
        getattr(getattr(optimizer, name), "__func__", None) is getattr(SGD, name)
        for name in ("rule", "update")
    )


def should_fuse(optimizer: Optimizer, options: Options) -> bool:
    """Whether the built-in models train in the fused kernel with these settings."""
    return is_plain_sgd(optimizer) and not (options.batch_size or options.deterministic)


def select_backend(
    network: Network, optimizer: Optimizer, corpus: Corpus, options: Options
) -> TrainingBackend:
    """Create the backend that trains `network` on `corpus`.

    The built-in CBOW and skip-gram run in the fused kernel under plain SGD, unless `batch_size` or
    `deterministic` is set, and otherwise on tiles. Other models run through their own `forward`.

    Raises:
        ArrayError: The corpus has more words than the model.
    """
    word_count = len(corpus.vocabulary)
    if (vocab_size := getattr(network, "vocab_size", word_count)) < word_count:
        raise ArrayError(
            f"the model has {vocab_size} words and the corpus has {word_count}: "
            "create the model with vocab_size=len(corpus.vocabulary)"
        )
    with (device := find_device(*network.params)).activate():
        if not isinstance(network, WindowModel) or not network.has_builtin_step():
            return WindowBackend(network, optimizer, corpus, options)
        is_fused = should_fuse(optimizer, options)
        # The kernels are imported here because Numba and CuPy are slow to load.
        if is_fused and device.is_gpu:
            from w2v_xp.kernels.gpu.backend import GpuBackend

            return GpuBackend(network, corpus, options, optimizer.lr)
        if is_fused and device.name == "cpu" and is_jit_enabled():
            from w2v_xp.kernels.cpu.backend import CpuBackend

            return CpuBackend(network, corpus, options)
        return TileBackend(network, optimizer, corpus, options)
