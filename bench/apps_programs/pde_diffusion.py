"""Diffusion on a 32 by 32 grid with py-pde's MPI solver. Checked against the exact decay."""

from typing import Any

import numpy as np
import pde  # type: ignore[import-not-found]
from mpi4py import MPI
from stopwatch import measure

N = 32
STEPS = 2000
DT = 2.0**-8

k = 2 * np.pi / N
grid = pde.UnitGrid([N, N], periodic=True)
x, y = grid.axes_coords
initial = pde.ScalarField(grid, np.outer(np.sin(k * x + 0.3), np.cos(k * y)))

# The stepper is kept, because `solve` would compile it again on each call.
solver = pde.solvers.ExplicitMPISolver(pde.DiffusionPDE(), backend="numba_mpi")
advance = solver.make_stepper(initial, DT)


def diffuse() -> Any:
    field = initial.copy()
    advance(field, 0.0, STEPS * DT)
    return field.data


decay = (1 + DT * (4 * np.cos(k) - 4)) ** STEPS
measure(diffuse, lambda data: MPI.COMM_WORLD.rank > 0 or np.allclose(data, decay * initial.data))
