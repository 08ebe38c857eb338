"""`cached.py [stale]`: calls functions that ask to be cached, and prints their results and hits."""

import sys
import warnings

import numba
import numba_mpi
import numpy as np
from mpi4py import MPI

warnings.filterwarnings("ignore", "Cannot cache")
world = MPI.COMM_WORLD
if sys.argv[1:]:
    from ompi_py.compiled import numba_calls

    numba_calls.VERSION ^= 3  # As under the other MPI.


@numba.njit
def send(row):
    world.Send(row, 0, 1)


@numba.njit(cache=True)
def send_to_self(row):
    send(row)


@numba.njit(cache=True)
def send_by_numba_mpi(row):
    numba_mpi.send(row, 0, 1)


for function in send_to_self, send_by_numba_mpi:
    received = np.zeros(1)
    request = world.Irecv(received, 0, 1)
    try:
        function(np.ones(1))
    except (RuntimeError, numba.TypingError) as error:
        print(type(error).__name__, end=" ")
        request.Cancel()
    request.Wait()
    print(int(received[0]), sum(function.stats.cache_hits.values()))
