from libc.stdint cimport uint64_t

from ompi_py.pml.engine cimport Engine, Request
from ompi_py.pml.matching cimport Key
from ompi_py.system.atomics cimport load_acquire
from ompi_py.system.caller cimport Caller, Outcome


cdef struct Transfer:
    # One side of a message.
    Key key
    int peer  # The other side's rank in the world, or ANY.
    char* data
    uint64_t size


cdef struct Receipt:
    # What a finished request leaves behind.
    Key key
    uint64_t length  # Of the message, which may be more than was stored.
    uint64_t capacity


cdef Outcome start_send(
    Engine* engine, Caller* caller, const Transfer* transfer, bint will_wait, Request** request
) noexcept nogil
cdef Outcome start_receive(
    Engine* engine, Caller* caller, const Transfer* transfer, bint will_wait, Request** request
) noexcept nogil
cdef Outcome wait_for(Engine* engine, Caller* caller, Request* request) noexcept nogil
cdef Outcome finish(Engine* engine, Caller* caller, Request* request, Receipt* receipt) noexcept nogil
cdef Outcome settle(Engine* engine, Caller* caller, Request* request, Receipt* receipt) noexcept nogil
cdef void give_up(Engine* engine, Caller* caller, Request* request) noexcept nogil
cdef bint abandon(Engine* engine, Caller* caller, Request* request, void* keepsake) noexcept nogil
cdef void* next_orphaned_keepsake(Engine* engine, Caller* caller) noexcept nogil
cdef Outcome exchange(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, Receipt* receipt
) noexcept nogil


cdef inline bint is_done(const Request* request) noexcept nogil:
    return load_acquire(&request.is_done)  # Pairs with the release in `complete`.
