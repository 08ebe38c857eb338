"""The engine's outcomes in words, for both packages."""

from ompi_py.system cimport caller
from ompi_py.system.atomics cimport load_relaxed


cdef extern from *:
    """
    #define ompi_py_raise_pending() (-1)
    """
    int raise_pending "ompi_py_raise_pending"() except -1


cdef list buffers_of_given_up = []


cdef int wind_up(Pml pml, Outcome outcome, object buffers) except -1:
    """The first thing to do after a blocking call has failed.

    Raises the exception that a signal handler left set, which any other use of Python could wipe out. Keeps
    the call's buffers alive if a transfer that it gave up may still be using them.
    """
    try:
        if outcome == caller.PYTHON_RAISED:
            raise_pending()
    finally:
        if load_relaxed(&pml.engine.given_up):
            buffers_of_given_up.append(buffers)
        else:
            buffers_of_given_up.clear()
    return 0


cpdef str describe(Outcome outcome, Pml pml):
    if outcome == caller.NO_MEMORY:
        return "out of memory for messages, either private or shared"
    if outcome == caller.POOL_EXHAUSTED:
        return (
            f"a pool has reached pml_free_list_max={pml.engine.requests.cap}; complete some requests or "
            "receive some waiting messages, or raise the cap"
        )
    if outcome == caller.TRANSPORT_FAILED and pml.engine.mpi_error:
        from mpi4py import MPI

        return f"the MPI library failed to carry a message: {MPI.Get_error_string(pml.engine.mpi_error)}"
    if outcome == caller.TRANSPORT_FAILED:
        return "a frame arrived damaged or out of order, so communication has been stopped"
    if outcome == caller.REFUSED_BY_TARGET:
        return "the target refused an access that lies outside its symmetric heap"
    if outcome == caller.STOPPED:
        return "MPI has been finalized"
    if outcome == caller.FORKED:
        return "this process is a forked child; only the rank that mpiexec started can communicate"
    if outcome == caller.OUT_OF_STEP:
        from ompi_py.coll.mismatch import describe_mismatch

        return describe_mismatch(pml.engine.node.size < <unsigned>pml.engine.size)
    if outcome == caller.COLLECTIVE_IN_PROGRESS:
        return "another thread is in a collective of the same group; collectives run one at a time"
    if outcome == caller.COLLECTIVE_BROKEN:
        return "an earlier collective of this group failed or was interrupted, so the ranks are out of step"
    return "the message is longer than the buffer"
