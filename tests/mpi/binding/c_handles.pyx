"""A compiled extension of the usual kind: it cimports mpi4py, and calls MPI on the handles given to it."""

from mpi4py cimport MPI
from mpi4py.libmpi cimport MPI_INT, MPI_STATUS_IGNORE, MPI_SUM, MPI_Allreduce, MPI_Wait


def total(MPI.Comm comm not None, int term):
    cdef int result = 0
    MPI_Allreduce(&term, &result, 1, MPI_INT, MPI_SUM, comm.ob_mpi)
    return result


def wrapped_anew(MPI.Comm comm not None):
    cdef MPI.Intracomm wrapper = MPI.Intracomm.__new__(MPI.Intracomm)
    wrapper.ob_mpi = comm.ob_mpi
    return wrapper


def wait(MPI.Request request not None):
    MPI_Wait(&request.ob_mpi, MPI_STATUS_IGNORE)
