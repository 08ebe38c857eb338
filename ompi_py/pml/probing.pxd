from libc.stdint cimport uint64_t

from ompi_py.pml.engine cimport Engine, Request, Unexpected
from ompi_py.pml.matching cimport Key
from ompi_py.pml.ob1 cimport Transfer
from ompi_py.system.caller cimport Caller, Outcome


cdef struct ProbeResult:
    bint is_found
    Key key
    uint64_t length
    Unexpected* message  # Set if it was taken. It must go to `start_taken`.


cdef Outcome probe(
    Engine* engine, Caller* caller, const Transfer* wanted, bint waits, bint takes, ProbeResult* probe_result
) noexcept nogil
cdef Outcome start_taken(
    Engine* engine, Caller* caller, Unexpected* message, const Transfer* transfer, int mode,
    Request** request
) noexcept nogil
cdef void drop_taken(Engine* engine, Caller* caller, Unexpected* message) noexcept nogil
