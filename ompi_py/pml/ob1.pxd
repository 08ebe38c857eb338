from libc.stdint cimport uint32_t, uint64_t

from ompi_py.datatype.pieces cimport Pieces
from ompi_py.pml.engine cimport Continuation, Engine, Request
from ompi_py.pml.matching cimport Key
from ompi_py.pml.wait_reasons cimport WaitReasons
from ompi_py.system.atomics cimport load_acquire, load_relaxed64
from ompi_py.system.caller cimport Caller, Outcome
from ompi_py.system.memory cimport PoolItem


cdef enum:
    # The bits of a mode.
    WILL_WAIT = 1  # The caller waits next.
    SYNCHRONOUS = 2  # A send completes only once it has matched.
    ELASTIC = 4  # A receive without a buffer allocates room for its message, which is a pickle.
    SENDS = 8  # Of an Operation.
    OF_A_TASK = 16  # The message is not the program's own.
    STAYS_BUSY = 32  # The sender has other long copies to make meanwhile.


cdef enum Fate:
    # Of the transfers that were given up, as bits. One that was withdrawn sets none.
    WAS_DONE = 1
    GOES_ON = 2
    OBJECT_IS_LOST = 4


cdef struct Transfer:
    # One side of a message.
    Key key
    int peer  # The other side's rank in the world, or ANY.
    char* data  # It may be a packed address.
    uint64_t size
    uint32_t contents  # They travel with a send.


cdef struct Operation:
    Transfer transfer
    int mode
    Request* request


cdef struct Status:
    # What a finished request leaves behind.
    Key key
    uint64_t length  # Of the message, which may be more than was stored.
    uint64_t capacity
    Pieces* pieces  # The message of an elastic receive, unless it is empty. Its taker frees them.
    bint is_cancelled
    uint32_t contents


cdef Outcome start_send(
    Engine* engine, Caller* caller, const Transfer* transfer, int mode, Request** request
) noexcept nogil
cdef Outcome start_receive(
    Engine* engine, Caller* caller, const Transfer* transfer, int mode, Request** request
) noexcept nogil
cdef Outcome start_exchange(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, int mode,
    Request** sending, Request** receiving
) noexcept nogil
cdef Outcome start_batch(
    Engine* engine, Caller* caller, Operation** operations, size_t count, size_t* started
) noexcept nogil
cdef Outcome send_for_task(
    Engine* engine, const Transfer* transfer, int mode, Continuation on_done, Request** request
) noexcept nogil
cdef void receive_for_task(
    Engine* engine, Request* request, const Transfer* transfer, int mode
) noexcept nogil
cdef void withdraw(Engine* engine, Request* request) noexcept nogil
cdef void cancel(Engine* engine, Caller* caller, Request** slot) noexcept nogil
cdef bint request_is_done(void* request) noexcept nogil
cdef void explain_request(void* request, WaitReasons* reasons) noexcept nogil
cdef Outcome wait_for(Engine* engine, Caller* caller, Request* request) noexcept nogil
cdef Outcome finish(Engine* engine, Caller* caller, Request* request, Status* status) noexcept nogil
cdef void recycle(Engine* engine, Caller* caller, Request* spent) noexcept nogil
cdef Outcome wait_and_free(Engine* engine, Caller* caller, Request* request, Status* status) noexcept nogil
cdef void give_up(Engine* engine, Caller* caller, Request* request) noexcept nogil
cdef void note_fate(int fate) noexcept nogil
cdef int fate_of_given_up() noexcept nogil
cdef Outcome exchange_as(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, int mode,
    Status* status
) noexcept nogil


cdef inline Outcome exchange(
    Engine* engine, Caller* caller, const Transfer* outgoing, const Transfer* incoming, Status* status
) noexcept nogil:
    return exchange_as(engine, caller, outgoing, incoming, 0, status)


cdef inline bint is_done(const Request* request) noexcept nogil:
    return load_acquire(&request.is_done)  # Pairs with the release in `complete`.


cdef inline uint64_t moving_since(const Request* request) noexcept nogil:
    return load_relaxed64(&request.moving_since)


cdef inline Status status_of(const Request* done) noexcept nogil:
    return Status(done.entry.key, done.length, done.size, done.pieces, done.is_cancelled, done.contents)


cdef inline Request* add_spent(Request* spent, Request* done) noexcept nogil:
    """Chain a request whose status has been taken to others, or to NULL, to be recycled under one lock."""
    done.item.next_free = <PoolItem*>spent
    return done
