"""The heat equation with halos written by puts: mpiexec -n 4 python examples/heat_puts.py

Each PE (process) puts its edge rows into its neighbours' halos, then raises a flag there to the step's
number. No barrier is needed: a neighbour can run only one step ahead, and then writes the other grid.
"""

import sys

import heat
import numpy as np

from oshmem_py import shmem


def solve(rows: range) -> heat.Grid:
    """Return this PE's slab after the last step."""
    pe, pes = shmem.my_pe(), shmem.n_pes()
    has_above, has_below = pe > 0, pe < pes - 1

    # A symmetric array has the same size on every PE, so all make room for the tallest slab.
    tallest = max(len(heat.owned_rows(other, pes)) for other in range(pes))
    grids = shmem.zeros((2, tallest + 2, heat.COLUMNS + 2))
    from_above = shmem.zeros(1, np.int64)
    from_below = shmem.zeros(1, np.int64)
    last = len(rows)
    halo_of_above = len(heat.owned_rows(pe - 1, pes)) + 1

    old, new = grids
    old[1 : last + 1] = heat.initial()[rows]
    for step in range(1, heat.STEPS + 1):
        if has_above:
            shmem.put(old[halo_of_above], old[1], pe - 1)
            shmem.fence()  # the row arrives before its flag
            shmem.atomic_set(from_below, step, pe - 1)
        if has_below:
            shmem.put(old[0], old[last], pe + 1)
            shmem.fence()
            shmem.atomic_set(from_above, step, pe + 1)
        if has_above:
            shmem.wait_until(from_above, shmem.CMP_GE, step)
        if has_below:
            shmem.wait_until(from_below, shmem.CMP_GE, step)
        heat.advance(old[: last + 2], new[: last + 2])
        old, new = new, old

    slab: heat.Grid = old[: last + 2].copy()
    for array in (grids, from_above, from_below):
        shmem.free(array)
    return slab


def main() -> bool:
    """Solve, report, and tell every PE whether the whole plate is right."""
    rows = heat.owned_rows(shmem.my_pe(), shmem.n_pes())
    wrong_here = shmem.full(1, heat.count_wrong(solve(rows), rows), np.int64)
    wrong = shmem.zeros(1, np.int64)
    shmem.sum_reduce(wrong, wrong_here)
    if shmem.my_pe() == 0:
        print(heat.describe("puts", shmem.n_pes(), int(wrong[0])), flush=True)
    return not wrong[0]


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
