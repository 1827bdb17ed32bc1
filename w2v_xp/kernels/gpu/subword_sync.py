"""`kernels.subword_sync.sync_subwords` on a GPU."""

import numpy as np

from w2v_xp.backend import find_device
from w2v_xp.kernels.gpu.cuda import CudaLauncher, Kernel, Launcher
from w2v_xp.kernels.gpu.entry import sync_word_on_warp
from w2v_xp.kernels.shared.layout import SubwordWeights, Variant
from w2v_xp.kernels.subword_sync import SyncFunction, flatten_weights


def make_gpu_sync(size: int, launcher: Launcher | None = None) -> SyncFunction:
    """Return a function that launches one warp for each word, asynchronously."""
    kernel: Kernel | None = None

    def sync(subwords: SubwordWeights, words: np.ndarray) -> None:
        nonlocal kernel
        with (device := find_device(subwords.word_rows)).activate():
            arguments = flatten_weights(subwords), device.put(words)
            kernel = kernel or (launcher or CudaLauncher()).compile(
                sync_word_on_warp, Variant.for_row_size(size), *arguments
            )
            if len(words):
                kernel.start(len(words), *arguments)

    return sync
