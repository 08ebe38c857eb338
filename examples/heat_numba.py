"""The heat equation in one compiled loop, with halos and signals: mpiexec -n 4 python examples/heat_numba.py

Each PE puts an edge row into a neighbour's halo and raises a signal there, in one call. Python is not entered
between the first step and the last. This needs Numba.
"""

import sys
from typing import Any

import heat
import numba
import numpy as np
from heat import COLUMNS, DIFFUSION

from oshmem_py import shmem


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def run(
    grids: heat.Grid, last: int, halo_of_above: int, from_above: Any, from_below: Any, steps: int
) -> None:
    """Rows 1 to `last` are ours. A neighbour can run only one step ahead, and then writes the other grid."""
    pe, pes = shmem.my_pe(), shmem.n_pes()
    for step in range(steps):
        old, new = grids[step % 2], grids[1 - step % 2]
        if pe > 0:
            shmem.put_signal(old[halo_of_above], old[1], pe - 1, from_below, 1, shmem.SIGNAL_ADD)
        if pe < pes - 1:
            shmem.put_signal(old[0], old[last], pe + 1, from_above, 1, shmem.SIGNAL_ADD)
            shmem.signal_wait_until(from_below, shmem.CMP_GT, step)
        if pe > 0:
            shmem.signal_wait_until(from_above, shmem.CMP_GT, step)
        for i in range(1, last + 1):
            for j in range(1, COLUMNS + 1):
                around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
                new[i, j] = old[i, j] + DIFFUSION * (around - 4 * old[i, j])


def main() -> bool:
    pe, pes = shmem.my_pe(), shmem.n_pes()
    rows = heat.owned_rows(pe, pes)
    grids = shmem.zeros((2, heat.ROWS // pes + 3, COLUMNS + 2))  # Room for the tallest slab, and its halos.
    grids[0, 1 : len(rows) + 1] = heat.initial()[rows]
    halo_of_above = len(heat.owned_rows(pe - 1, pes)) + 1
    run(grids, len(rows), halo_of_above, shmem.new_signal(), shmem.new_signal(), heat.STEPS)

    wrong = shmem.full(1, heat.count_wrong(grids[heat.STEPS % 2, : len(rows) + 2], rows), np.int64)
    shmem.sum_reduce(wrong, wrong)
    if pe == 0:
        print(heat.describe("Numba", pes, int(wrong[0])), flush=True)
    return not wrong[0]


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
