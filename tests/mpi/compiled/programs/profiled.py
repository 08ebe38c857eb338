"""Prints what the profile has seen of compiled calls."""

import json

import numba
import numba_mpi
import numpy as np
from mpi4py import MPI

import ompi_py


@numba.njit
def talk_to_self(comm, row):
    for _ in range(3):
        request = comm.Irecv(row, 0)
        numba_mpi.send(row + 1, 0)
        request.Wait()


row = np.zeros(1)
talk_to_self(MPI.COMM_WORLD, row)
numba_mpi.allreduce(1.0, np.zeros(1))
assert row[0] == 3
print(json.dumps(ompi_py.stats()["profile"]))
