"""Uneven tasks, drawn from an atomic counter: mpiexec -n 4 python examples/work_queue.py

A task is one row of the Mandelbrot set. There is no master: PE 0 holds the counter and the picture, and works
like the others. A PE that gets cheap rows simply draws more of them.
"""

import numpy as np
from numpy.typing import NDArray
from verdict import conclude

from oshmem_py import shmem

ROWS, COLUMNS, LIMIT = 60, 200, 100


def escape_times(row: int) -> NDArray[np.int64]:
    c = np.linspace(-2, 1, COLUMNS) + 1.5j * row / ROWS
    z, times = c.copy(), np.zeros(COLUMNS, np.int64)
    while times.max() < LIMIT and (inside := abs(z) < 2).any():
        z[inside] = z[inside] ** 2 + c[inside]
        times += inside
    return times


next_row, picture = shmem.zeros(1, np.int64), shmem.full((ROWS, COLUMNS), -1, np.int64)
while (row := int(shmem.atomic_fetch_inc(next_row, 0))) < ROWS:
    shmem.put(picture[row], escape_times(row), 0)
shmem.barrier_all()

checked = slice(shmem.my_pe(), ROWS, shmem.n_pes())
serial = np.reshape([escape_times(row) for row in range(ROWS)[checked]], (-1, COLUMNS))
conclude(f"Work queue of {ROWS} rows", shmem.remote(picture, 0)[checked], serial)
