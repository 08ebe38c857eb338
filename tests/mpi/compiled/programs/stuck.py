"""`stuck.py exit|deadlock`: rank 0 waits in Numba's code for a rank that exits, or waits in numba-mpi."""

import sys

import numba
import numba_mpi
import numpy as np
from mpi4py import MPI

import ompi_py

world = MPI.COMM_WORLD


@numba.njit
def wait_for_any(comm, row):
    MPI.Request.Waitany((comm.Irecv(row, 1, 5),))


try:
    if world.rank == 0:
        wait_for_any(world, np.zeros(1))  # The line of rank 0.
    elif sys.argv[1] == "deadlock":
        numba_mpi.recv(np.zeros(1), 0, 6)  # The line of rank 1.
except (ompi_py.PeerError, ompi_py.DeadlockError) as error:
    print(type(error).__name__, error)
