"""Heat on a periodic plate, in strips of rows that exchange halos. Checked against the exact decay."""

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from stopwatch import measure

N = 128
STEPS = 800
ALPHA = 0.2
STEPS_PER_DIAGNOSTIC = 10

comm = MPI.COMM_WORLD
up, down = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
rows = np.array_split(np.arange(N), comm.size)[comm.rank]
k = 2 * np.pi / N
initial = np.outer(np.sin(k * rows + 0.3), np.cos(2 * k * np.arange(N)))


def solve() -> tuple[NDArray[np.float64], float]:
    u = np.pad(initial, 1)
    energy = 0.0
    for step in range(1, STEPS + 1):
        comm.Sendrecv(u[1], dest=up, recvbuf=u[-1], source=down)
        comm.Sendrecv(u[-2], dest=down, recvbuf=u[0], source=up)
        u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
        u[1:-1, 1:-1] += ALPHA * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
        if step % STEPS_PER_DIAGNOSTIC == 0:
            energy = comm.allreduce(np.sum(u[1:-1, 1:-1] ** 2))
    return u[1:-1, 1:-1], energy


def is_right(result: tuple[NDArray[np.float64], float]) -> bool:
    u, energy = result
    decay = (1 + ALPHA * (2 * np.cos(k) + 2 * np.cos(2 * k) - 4)) ** STEPS
    return np.allclose(u, decay * initial) and np.allclose(energy, (decay * N / 2) ** 2)


measure(solve, is_right)
