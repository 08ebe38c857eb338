"""A small block-diagonal least-squares problem by pylops-mpi's CGLS. Checked against the true model."""

from typing import Any

import numpy as np
import pylops  # type: ignore[import-not-found]
import pylops_mpi  # type: ignore[import-not-found]
from mpi4py import MPI
from stopwatch import measure

ROWS, COLUMNS = 120, 60
ITERATIONS = 50

comm = MPI.COMM_WORLD
block = np.random.default_rng(comm.rank).normal(size=(ROWS, COLUMNS))
operator = pylops_mpi.MPIBlockDiag([pylops.MatrixMult(block)])
truth = np.cos(np.arange(COLUMNS * comm.size))
data = operator @ pylops_mpi.DistributedArray.to_dist(truth)


def invert() -> Any:
    guess = pylops_mpi.DistributedArray.to_dist(np.zeros_like(truth))
    return pylops_mpi.cgls(operator, data, x0=guess, niter=ITERATIONS, tol=0)[0].asarray()


measure(invert, lambda model: np.allclose(model, truth))
