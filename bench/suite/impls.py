"""The seam between one benchmark and the implementations that it serves.

A process starts exactly one of them. Importing ours reroutes mpi4py's own COMM_WORLD, so a peer's
process must never import it; hence the imports by name, and `Any` for what they return.
"""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from mpi4py import MPI

MPI_MODULES = {"ours": "ompi_py.MPI", "mpi4py": "mpi4py.MPI", "bare": "mpi4py.MPI"}
SHMEM_MODULES = {"ours": "oshmem_py.shmem", "shmem4py": "shmem4py.shmem"}


class MpiJob:
    """A running job, reached through mpi4py's interface."""

    def __init__(self, impl: str) -> None:
        self.impl = impl
        if impl == "bare":  # as a plain C program starts it, without the library's locks
            importlib.import_module("mpi4py").rc.thread_level = "single"
        self.mpi: Any = importlib.import_module(MPI_MODULES[impl])
        self.comm: MPI.Intracomm = self.mpi.COMM_WORLD
        self.rank = self.comm.Get_rank()
        self.ranks = self.comm.Get_size()
        self.library = _mpi_library()

    def largest(self, value: float) -> float:
        """Return the largest value over all ranks."""
        result = np.empty(1)
        self.comm.Allreduce(np.array([value]), result, self.mpi.MAX)
        return float(result[0])

    def largest_of_pair(self, value: float) -> float:
        """Return the larger value of ranks 0 and 1, leaving the others undisturbed."""
        other, peer = np.empty(1), 1 - self.rank
        self.comm.Sendrecv(np.array([value]), peer, recvbuf=other, source=peer)
        return max(value, float(other[0]))

    @contextmanager
    def native_world(self) -> Iterator["MPI.Intracomm"]:
        """Lend a duplicate of the world whose calls go to the MPI library. Collective."""
        ours = self.impl == "ours"
        duplicate = importlib.import_module("ompi_py").native(self.comm) if ours else self.comm.Dup()
        yield duplicate
        duplicate.Free()

    def start_shmem(self) -> None:
        """Start the OpenSHMEM package as well, where the implementation has one."""
        if self.impl in SHMEM_MODULES:
            importlib.import_module(SHMEM_MODULES[self.impl]).barrier_all()

    def messages_sent(self) -> dict[str, int]:
        """Count this rank's messages by transport, as evidence of the path that was timed. Ours only."""
        if self.impl != "ours":
            return {}
        transports = importlib.import_module("ompi_py").stats()["transports"]
        return {name: counters["messages_sent"] for name, counters in transports.items()}

    def frames_checked(self) -> int:
        """Count the frames whose checksums this rank has verified."""
        return int(importlib.import_module("ompi_py").stats()["csum_checked"]) if self.impl == "ours" else 0


class ShmemJob:
    """A running job, reached through shmem4py's interface."""

    def __init__(self, impl: str) -> None:
        self.impl = impl
        self.shmem: Any
        if impl == "bare":
            self.shmem = importlib.import_module(".bare", __package__)
        else:
            self.shmem = importlib.import_module(SHMEM_MODULES[impl])
        self.rank: int = self.shmem.my_pe()
        self.ranks: int = self.shmem.n_pes()
        self.library: str = self.shmem.VENDOR_STRING if impl == "shmem4py" else _mpi_library()
        self._mine = self.shmem.zeros(1, np.float64)
        self._largest = self.shmem.zeros(1, np.float64)

    def largest(self, value: float) -> float:
        """Return the largest value over all PEs, with every earlier put complete."""
        self._mine[0] = value
        self.shmem.barrier_all()
        self.shmem.max_reduce(self._largest, self._mine)
        result = float(self._largest[0])
        self.shmem.barrier_all()  # OpenSHMEM lets a reduction's arrays be reused only after this
        return result

    def pes_in_reach(self) -> int:
        """Count the other PEs whose memory this one can store to, since no counter sees stores. Ours only."""
        return int(self.shmem.TEAM_SHARED.n_pes()) - 1 if self.impl == "ours" else 0


def _mpi_library() -> str:
    vendor, version = importlib.import_module("mpi4py.MPI").get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"
