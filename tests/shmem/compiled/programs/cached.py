"""`cached.py [stale]`: calls a function of Numba's cache, and prints the results and the cache's hits."""

import sys

from ompi_py import MPI  # noqa: F401
from oshmem_py import shmem

assert not {"numba", "llvmlite"} & set(sys.modules)
import numba

from oshmem_py.compiled import core

core.CONSTANTS["CALL_VERSION"] -= len(sys.argv) > 1  # As if an earlier version had compiled it.


@numba.njit(cache=True, nogil=True)
def add_up(word, signal, pe):
    shmem.signal_add(signal, 20, pe, shmem.CTX_DEFAULT)
    shmem.atomic_add(word, shmem.signal_wait_until(signal, shmem.CMP_GT, 0), pe)
    shmem.sum_reduce(word, word, team=shmem.TEAM_WORLD)
    return word[0]


for pe in 0, 1:
    try:
        print(add_up(shmem.ones(1, int), shmem.new_signal(), pe))
    except (ValueError, RuntimeError) as error:
        print(type(error).__name__)
print(sum(add_up.stats.cache_hits.values()))
