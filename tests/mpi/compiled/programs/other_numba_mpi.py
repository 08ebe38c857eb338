"""numba-mpi with a call that we do not know stays on the library as a whole, with a warning."""

import numba_mpi
import numpy as np
import pytest
from mpi4py import MPI

import ompi_py

native = MPI.COMM_WORLD.Irecv(np.zeros(1), 0)
vars(numba_mpi.api.requests)["_MPI_Probe"] = numba_mpi.common.libmpi.MPI_Probe
with pytest.warns(RuntimeWarning, match="numba-mpi stays on the MPI library.*shared_world=on.*MPI_Probe"):
    ompi_py.install()
numba_mpi.send.py_func(np.zeros(1), 0)
native.Wait()
