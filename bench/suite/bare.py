"""Just enough of shmem4py's interface around bare_put.pyx for the put benchmark to run on it.

Memory and synchronization come from plain mpi4py, outside the timed loop. A put reaches only the array
allocated last.
"""

import mmap

import numpy as np
from mpi4py import MPI
from numpy.typing import DTypeLike, NDArray

from .compiled import extension
from .payload import Doubles

_kernel = extension("bare_put.pyx")
_windows: dict[int, MPI.Win] = {}

put = _kernel.put
quiet = _kernel.quiet
my_pe = MPI.COMM_WORLD.Get_rank
n_pes = MPI.COMM_WORLD.Get_size
barrier_all = MPI.COMM_WORLD.Barrier


def empty(count: int, dtype: DTypeLike) -> NDArray[np.generic]:
    """Allocate collectively, as whole pages of one mapping that all PEs share."""
    stride = -(-count * np.dtype(dtype).itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
    window = MPI.Win.Allocate_shared(stride, comm=MPI.COMM_WORLD)
    _kernel.set_stride(stride)
    array: NDArray[np.generic] = np.asarray(window.tomemory()).view(dtype)[:count]
    _windows[id(array)] = window
    return array


def zeros(count: int, dtype: DTypeLike) -> NDArray[np.generic]:
    """Allocate collectively, and clear."""
    array = empty(count, dtype)
    array.fill(0)
    barrier_all()
    return array


def free(array: NDArray[np.generic]) -> None:
    """Release collectively."""
    _windows.pop(id(array)).Free()


def max_reduce(target: Doubles, source: Doubles) -> None:
    """Give every PE the largest value."""
    MPI.COMM_WORLD.Allreduce(source, target, MPI.MAX)
