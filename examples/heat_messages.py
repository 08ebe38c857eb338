"""The heat equation with halos exchanged by messages: mpiexec -n 4 python examples/heat_messages.py"""

import sys

import heat
import numpy as np

from ompi_py import MPI


def solve(comm: MPI.Intracomm, rows: range) -> heat.Grid:
    """Return this rank's slab after the last step."""
    rank, ranks = comm.Get_rank(), comm.Get_size()
    above = rank - 1 if rank > 0 else MPI.PROC_NULL
    below = rank + 1 if rank < ranks - 1 else MPI.PROC_NULL

    old, new = np.zeros((2, len(rows) + 2, heat.COLUMNS + 2))
    old[1:-1] = heat.initial()[rows]
    for _ in range(heat.STEPS):
        comm.Sendrecv(old[1], dest=above, recvbuf=old[-1], source=below)
        comm.Sendrecv(old[-2], dest=below, recvbuf=old[0], source=above)
        heat.advance(old, new)
        old, new = new, old
    slab: heat.Grid = old
    return slab


def main() -> bool:
    """Solve, report, and tell every rank whether the whole plate is right."""
    comm = MPI.COMM_WORLD
    rows = heat.owned_rows(comm.Get_rank(), comm.Get_size())
    wrong_here = np.array([heat.count_wrong(solve(comm, rows), rows)])
    wrong = np.empty_like(wrong_here)
    comm.Allreduce(wrong_here, wrong, MPI.SUM)
    if comm.Get_rank() == 0:
        print(heat.describe("messages", comm.Get_size(), int(wrong[0])), flush=True)
    return not wrong[0]


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
