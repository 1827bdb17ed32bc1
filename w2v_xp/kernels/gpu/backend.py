"""Runs the fused kernel on a GPU, streaming the corpus through two buffers."""

import math

import numpy as np

from w2v_xp.backend import Array
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.corpus.generated import GeneratedIds
from w2v_xp.kernels.backend import Epoch
from w2v_xp.kernels.fused import FusedBackend
from w2v_xp.kernels.gpu import plan as gpu_plan
from w2v_xp.kernels.gpu.cuda import CudaLauncher, Launcher
from w2v_xp.kernels.gpu.entry import Launch, train_warp
from w2v_xp.kernels.shared.layout import get_scratch_sizes
from w2v_xp.nn.base import WindowModel

CHUNK_SIZE = 256  # ids that a warp takes at a time
PAGE_SIZE = 2**25  # ids that are transferred to the GPU at a time
DAMPING_REFRESH_RATIO = 0.9  # damping is recomputed when the learning rate falls by this factor


class GpuBackend(FusedBackend):
    """While the kernel trains one page of ids, the next is copied into the other buffer."""

    is_gpu = True

    def __init__(
        self,
        model: WindowModel,
        corpus: Corpus,
        options: Options,
        learning_rate: float,
        launcher: Launcher | None = None,
    ) -> None:
        super().__init__(model, corpus, options, CHUNK_SIZE, is_contended=True)
        gpu_plan.check_shared_memory(self.variant)
        self.launcher = launcher or CudaLauncher()
        self.launch = Launch(
            self.allocate_zeros(0),
            self.allocate_zeros(0),
            self.allocate_zeros(1),
            np.int32(0),
            np.int32(1),
        )
        self.kernel = self.launcher.compile(train_warp, self.variant, self.args, self.launch)
        warps = gpu_plan.choose_warp_count(
            self.kernel.capacity,
            self.windows_per_run,
            learning_rate,
            [*self.update_frequencies[:2]],
        )
        self._set_warp_count(min(warps, self.length // CHUNK_SIZE))

        # A page includes the words on each side that its windows can contain.
        self.margin = min(self.margin, max(2**16, 64 * self.halo))
        self.page_count = math.ceil(self.length / PAGE_SIZE)
        self.buffers = [
            self.allocate_zeros(min(self.length, PAGE_SIZE + 2 * self.margin))
            for _ in range(min(2, self.page_count))
        ]
        self.loaded_pages: list[int | None] = [None] * len(self.buffers)

    def _set_warp_count(self, warps: int) -> None:
        self.warps, self.damping_learning_rate = max(1, warps), -1.0
        self.thread_count = math.ceil(
            self.launcher.multiprocessors * self.warps / self.kernel.capacity
        )
        self.min_segment_size = 4 * self.warps * CHUNK_SIZE
        self.description = f"the fused kernel on {self.device}, {self.warps:,} warps at once"
        sizes = get_scratch_sizes(self.variant, CHUNK_SIZE, self.halo)
        self.launch = self.launch._replace(
            **{
                name: self.allocate_zeros(self.warps * sizes[name][0])
                for name in gpu_plan.IN_WORKSPACE
            }
        )

    def fit_segment_size(self, requested_size: int) -> int:
        """Use fewer warps if one chunk for each of them would exceed `requested_size`."""
        self._set_warp_count(min(self.warps, requested_size // CHUNK_SIZE))
        return self.warps * CHUNK_SIZE * max(1, requested_size // (self.warps * CHUNK_SIZE))

    def _get_page_bounds(self, page: int) -> tuple[int, int]:
        return max(0, page * PAGE_SIZE - self.margin), min(
            self.length, (page + 1) * PAGE_SIZE + self.margin
        )

    def _load_page(self, page: int, in_use: int | None = None) -> int:
        """Return the index of a buffer that contains `page`. Buffer `in_use` is not overwritten."""
        if page not in self.loaded_pages:
            free, (first, last) = int(in_use == 0), self._get_page_bounds(page)
            buffer = self.buffers[free][: last - first]
            if isinstance(self.ids, GeneratedIds) and self.ids.device == self.device:
                buffer[...] = self.ids.generate(first, last)
            else:
                self.launcher.upload(buffer, self.ids[first:last])
            self.loaded_pages[free] = page
        return self.loaded_pages.index(page)

    def load_ids(self, start: int, stop: int) -> tuple[Array, int]:
        """`start` to `stop` must lie in one page."""
        first, last = self._get_page_bounds(page := start // PAGE_SIZE)
        return self.buffers[self._load_page(page)][: last - first], first

    def _update_damping(self, learning_rate: float) -> None:
        """Damp contended rows. Factors for one learning rate are safe for a slightly lower one."""
        if (
            self.damping_learning_rate * DAMPING_REFRESH_RATIO
            <= learning_rate
            <= self.damping_learning_rate
        ):
            return
        self.damping_learning_rate, tables = learning_rate, ("inputs", "outputs", "tree")
        for name, multipliers, frequencies in zip(
            tables, self.damping, self.update_frequencies, strict=True
        ):
            if frequencies.size:
                factors = multipliers * gpu_plan.compute_damping(
                    frequencies, self.warps, learning_rate
                )
                damping, first_uniform_row = self.make_damping_fields(factors)
                table = getattr(self.args, name)._replace(
                    damping=damping, first_uniform_row=first_uniform_row
                )
                self.args = self.args._replace(**{name: table})

    def _train_page(self, epoch: Epoch, page: int, start: int, stop: int) -> tuple[float, int]:
        buffer = self._load_page(page)
        self._update_damping(epoch.get_learning_rate(start / self.length))
        args = self.make_args(epoch, start, stop)
        chunk_count = len(args.losses)
        stride = gpu_plan.compute_chunk_stride(chunk_count)
        self.launch.queue[...] = 0
        self.kernel.start(
            self.warps,
            args,
            self.launch._replace(chunk_count=np.int32(chunk_count), stride=np.int32(stride)),
        )
        self._load_page((page + 1) % self.page_count, in_use=buffer)
        return self.sum_results(args)  # waits for the kernel

    def train(self, epoch: Epoch, start: int, stop: int) -> tuple[float, int]:
        launch_results = [
            self._train_page(
                epoch, page, max(start, page * PAGE_SIZE), min(stop, (page + 1) * PAGE_SIZE)
            )
            for page in range(start // PAGE_SIZE, math.ceil(stop / PAGE_SIZE))
        ]
        return sum(loss for loss, _ in launch_results), sum(
            windows for _, windows in launch_results
        )
