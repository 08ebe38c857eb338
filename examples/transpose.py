"""Transposing a matrix whose rows are split among the PEs: mpiexec -n 4 python examples/transpose.py

Each PE writes one block, transposed, straight into its place in every PE's rows of the result.
"""

import numpy as np
from verdict import conclude

from oshmem_py import shmem

HEIGHT, WIDTH = 120, 80  # Of one block.
me, pes = shmem.my_pe(), shmem.n_pes()


def part(pe: int, length: int) -> slice:
    return slice(pe * length, (pe + 1) * length)


matrix = np.random.default_rng(0).random((HEIGHT * pes, WIDTH * pes))
rows, result = matrix[part(me, HEIGHT)], shmem.empty((WIDTH, HEIGHT * pes))
for step in range(pes):
    pe = (me + step) % pes  # So that the PEs do not all begin with the same target.
    shmem.remote(result, pe)[:, part(me, HEIGHT)] = rows[:, part(pe, WIDTH)].T
shmem.barrier_all()

conclude(f"Transpose of {HEIGHT * pes} x {WIDTH * pes}", result, matrix.T[part(me, WIDTH)])
