"""The MPI ranks that train one model together, and the single-process equivalent."""

import importlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from w2v_xp.backend import Array, DeviceLike, resolve_rank_device
from w2v_xp.errors import MissingExtraError, OptionError, import_extra
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.system import nvidia
from w2v_xp.system.threads import count_usable_cores
from w2v_xp.training.distributed.merging import MergingBackend
from w2v_xp.vocabulary.keys import Vocabulary

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

type VocabularySelector = Callable[[Vocabulary], Vocabulary]

logger = logging.getLogger("w2v_xp")


class Cluster:
    """The processes of a run. This base class is a single process, so callers need no branch."""

    rank, size = 0, 1

    def select_device(self, requested: DeviceLike) -> DeviceLike:
        """Map "gpu" and "auto" to the GPU whose index is this rank's on its machine."""
        return requested

    def resolve_workers(self, requested: int | None) -> int | None:
        """Return the thread count of this rank; None means all cores."""
        return requested

    def allgather(self, value: int) -> list[int]:
        """Return every rank's `value`."""
        return [value]

    def allreduce_sum(self, array: np.ndarray) -> np.ndarray:
        """Return the sum of every rank's `array`."""
        return array

    def select_vocabulary(self, raw: Vocabulary, select: VocabularySelector) -> Vocabulary:
        """Apply `select` to the union of all ranks' raw vocabularies."""
        return select(raw)

    def wrap_backend(self, backend: TrainingBackend, params: list[Array]) -> TrainingBackend:
        """Return a backend that trains all ranks' shards into the same `params`."""
        return backend

    @contextmanager
    def abort_on_error(self) -> Iterator[None]:
        """Make an exception in the block end all ranks, which would otherwise deadlock."""
        yield


class MpiCluster(Cluster):
    """Sends only numeric buffers, because mpi4py would pickle anything else."""

    def __init__(self, comm: "Intracomm") -> None:
        mpi = import_mpi()
        if not isinstance(comm, mpi.Intracomm):
            raise OptionError(f"comm must be a communicator, such as MPI.COMM_WORLD, not {comm!r}")
        self.comm, self.rank, self.size = comm, comm.Get_rank(), comm.Get_size()
        machine = comm.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank, local_size = machine.Get_rank(), machine.Get_size()
        affinity = _get_cpu_affinity()
        max_core = np.empty(1, np.int64)
        machine.Allreduce(np.array([max(affinity)], np.int64), max_core, mpi.MAX)
        ranks_per_core = np.bincount(affinity, minlength=max_core[0] + 1)
        machine.Allreduce(mpi.IN_PLACE, ranks_per_core)
        machine.Free()
        self.threads = compute_thread_count(
            ranks_per_core[affinity], count_usable_cores(), local_size
        )
        has_idle_cores = np.count_nonzero(ranks_per_core) < (os.cpu_count() or 1)
        is_bound = "OMPI_COMM_WORLD_SIZE" in os.environ and len(affinity) <= 2  # one core's threads
        if is_bound and has_idle_cores and not self.rank:
            logger.warning("each rank is bound to one core: pass --bind-to none to mpiexec")

    def select_device(self, requested: DeviceLike) -> DeviceLike:
        nvidia.sole_user = True
        return resolve_rank_device(requested, self.local_rank)

    def resolve_workers(self, requested: int | None) -> int | None:
        return requested or self.threads

    def allgather(self, value: int) -> list[int]:
        values = np.empty(self.size, np.int64)
        self.comm.Allgather(np.array([value], np.int64), values)
        return values.tolist()

    def allreduce_sum(self, array: np.ndarray) -> np.ndarray:
        total = np.empty_like(array)
        self.comm.Allreduce(array, total)
        return total

    def select_vocabulary(self, raw: Vocabulary, select: VocabularySelector) -> Vocabulary:
        # A binary-tree reduction over adjacent ranks keeps words in order of first appearance.
        distance = 1
        while distance < self.size and self.rank % distance == 0:
            if self.rank & distance:
                _transfer_vocabulary(raw, partial(self.comm.Send, dest=self.rank - distance))
            elif (source := self.rank + distance) < self.size:
                receive = partial(self.comm.Recv, source=source)
                raw = raw.merge_with(_transfer_vocabulary(None, receive))
            distance *= 2
        return _transfer_vocabulary(select(raw) if self.rank == 0 else None, self.comm.Bcast)

    def wrap_backend(self, backend: TrainingBackend, params: list[Array]) -> TrainingBackend:
        shard_lengths = self.allgather(backend.length)
        return MergingBackend(backend, params, self.allreduce_sum, self.rank, shard_lengths)

    @contextmanager
    def abort_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            import_extra("mpi4py.run", "mpi").set_abort_status(1)  # call MPI_Abort at exit
            raise


def create_cluster(comm: "Intracomm | None") -> Cluster:
    cluster = Cluster() if comm is None else MpiCluster(comm)
    return cluster if cluster.size > 1 else Cluster()


def import_mpi() -> ModuleType:
    """Import `mpi4py.MPI`, which loads the system's MPI library and initializes it."""
    import_extra("mpi4py", "mpi")
    try:
        return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise MissingExtraError(
            f"mpi4py found no usable MPI library ({str(error).splitlines()[0]}): load your "
            "cluster's MPI module, or install one (pip install mpich; impi-rt on Windows)"
        ) from error


def compute_thread_count(ranks_per_core: np.ndarray, core_quota: int, local_size: int) -> int:
    """Return the number of threads that one rank should run.

    Args:
        ranks_per_core: For each core in the rank's affinity mask, how many ranks may run on it.
        core_quota: How many of those cores a container's CPU quota allows.
        local_size: The number of ranks on the machine, which share the quota.
    """
    core_count = len(ranks_per_core)
    limit = core_quota / local_size if core_quota < core_count else core_count
    return max(1, int(min(limit, np.sum(1 / ranks_per_core)) + 1e-6))


def _get_cpu_affinity() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _transfer_vocabulary(
    vocabulary: Vocabulary | None, transfer: Callable[..., None]
) -> Vocabulary:
    """Send `vocabulary` through `transfer`, or receive one if it is None."""
    text = bytearray(json.dumps(vocabulary.keys).encode() if vocabulary is not None else b"")
    sizes = np.array([len(text), len(vocabulary or ())], np.int64)
    transfer(sizes)
    text = text or bytearray(sizes[0])
    counts = np.empty(sizes[1], np.int64) if vocabulary is None else vocabulary.counts
    transfer(text)
    transfer(counts)
    return Vocabulary(json.loads(text), counts)
