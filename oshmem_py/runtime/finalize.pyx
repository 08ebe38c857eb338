"""The messages that PEs exchange as they end: the barrier of `finalize`.

A PE may exit without finalizing while others finalize, so their barrier cannot be a collective. Each PE tells
PE 0 that it has arrived, or has left for good, and PE 0 releases those that wait once nobody is missing from
their round.
"""

from libc.stdint cimport INT64_MAX, int64_t, uint32_t
from libc.stdlib cimport calloc

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.pml.engine cimport Engine, Request, free_request, new_request
from ompi_py.pml.progress cimport ANY_PEER, wait_until
from ompi_py.pml.sending cimport begin_active
from ompi_py.pml.wait_reasons cimport EXIT_BARRIER, WaitReasons, add_peer
from ompi_py.runtime.finalize cimport call_on_leaving
from ompi_py.system.atomics cimport load_acquire, store_release
from ompi_py.system.caller cimport OK, Caller, Outcome, collective_caller, native_caller, python_caller
from ompi_py.system.caller cimport retake_gil
from oshmem_py.runtime.world cimport World
from oshmem_py.spml cimport am
from oshmem_py.spml.am_protocol cimport EXIT, AmState, Header


cdef enum ExitMessage:
    NONE = 0
    ARRIVED
    PASSED  # It has arrived with an exception under way, and does not wait.
    LEFT
    ALL_ARE_HERE
    SOME_HAVE_LEFT


cdef struct Arrivals:
    int64_t rounds  # That the PE has reached: all, once it has left.
    int64_t awaited_round


cdef struct ExitBarrier:
    Arrivals* pes
    int64_t round
    int missing  # From this round.
    int present  # Those that have not left.


cdef AmState* am_state = NULL
cdef bint is_running = False
cdef ExitBarrier barrier
cdef uint32_t release = NONE


cdef inline Header header_of(ExitMessage message) noexcept nogil:
    return Header(0, 0, 0, message, 0)


cdef Outcome send(Caller* caller, int pe, ExitMessage message) noexcept nogil:
    cdef Header header = header_of(message)
    return am.send_active(am_state, caller, pe, EXIT, &header, NULL, 0)


cdef void reply(VC* vc, ExitMessage message) noexcept nogil:
    """As `send`, under the engine's lock."""
    cdef Header header = header_of(message)
    cdef Request* request = new_request(am_state.engine)
    if request != NULL:
        request.on_done = free_request
        begin_active(am_state.engine, request, vc, EXIT, &header, NULL, 0)


cdef void close_round() noexcept nogil:
    cdef Engine* engine = am_state.engine
    cdef ExitMessage release = ALL_ARE_HERE
    cdef int pe
    for pe in range(engine.size):
        if barrier.pes[pe].awaited_round != barrier.round:
            release = SOME_HAVE_LEFT
    for pe in range(engine.size):
        if barrier.pes[pe].awaited_round == barrier.round:
            reply(engine.connections[pe], release)
        barrier.missing += barrier.pes[pe].rounds == barrier.round
    barrier.round += 1


cdef void count_arrival(int pe, ExitMessage message) noexcept nogil:
    """On PE 0, under the engine's lock."""
    cdef Arrivals* arrivals = &barrier.pes[pe]
    barrier.missing -= arrivals.rounds < barrier.round
    arrivals.rounds = INT64_MAX if message == LEFT else arrivals.rounds + 1
    if message == ARRIVED:
        arrivals.awaited_round = arrivals.rounds
    barrier.present -= message == LEFT
    while barrier.missing == 0 and barrier.present:
        close_round()


cdef void take_message(VC* vc, const Header* header) noexcept nogil:
    """Runs under the engine's lock."""
    cdef ExitMessage message = <ExitMessage>header.operand
    if message in (ARRIVED, PASSED, LEFT):
        count_arrival(vc.rank, message)
    else:
        store_release(&release, message)  # Pairs with `is_released`.
        wake(&am_state.engine.mailbox.sleepers)


cdef bint is_released(void* unused) noexcept nogil:
    return load_acquire(&release) != NONE


cdef void explain_exit_barrier(void* unused, WaitReasons* reasons) noexcept nogil:
    add_peer(reasons, EXIT_BARRIER, -1)


cdef Outcome report(Caller* caller, ExitMessage message) noexcept nogil:
    """Complete this PE's operations, and then tell PE 0."""
    cdef Outcome outcome = am.quiet(am_state, caller)
    return send(caller, 0, message) if outcome == OK or message != ARRIVED else outcome


cdef void leave_for_good() noexcept nogil:
    cdef Caller caller = native_caller(True)
    if is_running:
        report(&caller, LEFT)


def begin(World world not None) -> None:
    """Take the peers' messages from now on, and tell PE 0 if MPI is finalized before `end`."""
    global am_state, is_running
    if barrier.pes == NULL:
        barrier.pes = <Arrivals*>calloc(world.n_pes, sizeof(Arrivals))
        if barrier.pes == NULL:
            raise MemoryError
        barrier.round, barrier.missing, barrier.present = 1, world.n_pes, world.n_pes
        call_on_leaving(leave_for_good)
    am_state = world.am_state
    am_state.take_exit_message = take_message
    is_running = True


def meet_to_finalize(World world not None) -> bool:
    """A barrier_all in which a PE that has exited counts as present. True if none has."""
    cdef Caller caller = collective_caller()
    store_release(&release, NONE)
    cdef Outcome outcome = report(&caller, ARRIVED)
    if outcome == OK:
        outcome = wait_until(
            am_state.engine, &caller, is_released, explain_exit_barrier, NULL, ANY_PEER, NULL
        )
    retake_gil(&caller)
    world.check("finalize", outcome, None)
    return load_acquire(&release) == ALL_ARE_HERE


def pass_finalize(World world not None) -> None:
    """Count as present at the others' `meet_to_finalize`, without waiting for them."""
    cdef Caller caller = python_caller()
    cdef Outcome outcome = report(&caller, PASSED)
    retake_gil(&caller)
    world.check("finalize", outcome, None)


def end() -> None:
    global is_running
    is_running = False
