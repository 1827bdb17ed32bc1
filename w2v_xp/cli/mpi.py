"""The command line under `mpiexec` or `srun`."""

import os
import sys
import time
from typing import TYPE_CHECKING

from w2v_xp.errors import OptionError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# MPICH and Intel MPI, Open MPI, MVAPICH, and a step of Slurm's srun.
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
ALONE_VARIABLE = "W2V_XP_ALONE"  # declares that the launched tasks are independent


def count_launched_ranks() -> int:
    sizes = (os.environ.get(name, "") for name in SIZE_VARIABLES)
    return next((int(size) for size in sizes if size.isdecimal()), 1)


def check_single_process(remedy: str) -> None:
    """Reject several ranks that would write the same output."""
    rank_count = count_launched_ranks()
    if rank_count > 1 and os.environ.get(ALONE_VARIABLE, "0") in ("", "0"):
        raise OptionError(
            f"{rank_count} ranks were started, and each would overwrite the output: {remedy}, "
            f"or set {ALONE_VARIABLE}=1 if no other task writes the same files"
        )


def get_communicator(is_distributed: bool) -> "Intracomm | None":
    """Return `MPI.COMM_WORLD` if `is_distributed`, and otherwise None."""
    if not is_distributed:
        check_single_process("add --distributed to train one model")
        return None
    from w2v_xp.training.distributed.cluster import import_mpi

    world = import_mpi().COMM_WORLD
    if world.Get_size() < (rank_count := count_launched_ranks()):
        raise OptionError(
            f"{rank_count} ranks were started, but MPI sees {world.Get_size()}: use the mpiexec of "
            "the MPI library that mpi4py loads, or the matching --mpi option of srun"
        )
    return world


def _get_active_world() -> "Intracomm | None":
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi.COMM_WORLD if mpi and mpi.COMM_WORLD.Get_size() > 1 else None


def wait_for_root_rank() -> None:
    """If all ranks have the same error, give rank 0 time to report it and abort the job."""
    if (world := _get_active_world()) and world.Get_rank():
        time.sleep(2)


def abort_all_ranks(status: int) -> None:
    if world := _get_active_world():
        sys.stderr.flush()
        time.sleep(0.2)  # the launcher drops output that it has not forwarded yet
        world.Abort(status)
