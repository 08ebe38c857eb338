"""A solver with one slow rank to find: mpiexec -n 4 python -m ompi_py --mca profile on examples/imbalanced.py

Each rank's work is a sleep, so that the figures do not depend on how many cores there are.
"""

import time

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
edge, halo = np.full(50_000, comm.rank), np.empty(50_000, int)
particles = 400 if comm.rank == 2 else 100


def advance_field() -> None:
    time.sleep(0.02)


def push_particles(count: int) -> float:
    time.sleep(count * 1e-4)
    return float(count)


for _step in range(10):
    advance_field()
    comm.Sendrecv(edge, dest=right, recvbuf=halo, source=left)
    energy = push_particles(particles)
    total = comm.allreduce(energy)

comm.gather({"halo": halo, "total": total})
