"""A screened Poisson problem by petsc4py's conjugate gradients, saved with parallel h5py.

Checked by reading the file, against the known solution.
"""

import tempfile
from pathlib import Path

import h5py  # type: ignore[import-not-found]
import numpy as np
from mpi4py import MPI
from petsc4py import PETSc  # type: ignore[import-not-found]
from stopwatch import measure

N = 10_000
SOLVES = 5

comm = MPI.COMM_WORLD
matrix = PETSc.Mat().createAIJ((N, N), nnz=(3, 1), comm=comm)
first, last = matrix.getOwnershipRange()
for row in range(first, last):
    columns = [column for column in (row - 1, row, row + 1) if 0 <= column < N]
    matrix.setValues(row, columns, [2.01 if column == row else -1.0 for column in columns])
matrix.assemble()

exact = np.random.default_rng(5).random(N)
solution, load = matrix.createVecs()
solution.array[:] = exact[first:last]
matrix.mult(solution, load)

solver = PETSc.KSP().create(comm)
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("jacobi")
solver.setTolerances(rtol=1e-11)


def solve_and_save() -> Path:
    with h5py.File(path, "w", driver="mpio", comm=comm) as file:
        saved = file.create_dataset("solutions", (SOLVES, N), float)
        for number in range(SOLVES):
            solver.solve(load, solution)
            with saved.collective:
                saved[number, first:last] = solution.array
    return path


def is_right(written: Path) -> bool:
    with h5py.File(written, "r", driver="mpio", comm=comm) as file:
        return np.allclose(file["solutions"][:], exact, atol=1e-6)


with tempfile.TemporaryDirectory() as folder:
    path = Path(comm.bcast(folder)) / "solutions.h5"
    measure(solve_and_save, is_right)
