"""The notices that PEs exchange as they end: the roll call of `finalize`.

A PE may exit without finalizing while others finalize, so their barrier cannot be a collective. Each PE tells
PE 0 that it has arrived, or has left for good, and PE 0 releases those that wait once nobody is missing from
their round.
"""

from libc.stdint cimport INT64_MAX, int64_t, uint32_t
from libc.stdlib cimport calloc

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.pml.engine cimport Engine, Request, free_request, new_request
from ompi_py.pml.needs cimport A_ROLL_CALL, Needs, add_peer
from ompi_py.pml.progress cimport ANY_PEER, wait_until
from ompi_py.pml.sending cimport begin_active
from ompi_py.runtime.lifetime cimport call_on_leaving
from ompi_py.system.atomics cimport load_acquire, store_release
from ompi_py.system.caller cimport OK, Caller, Outcome, collective_caller, native_caller, python_caller
from ompi_py.system.caller cimport retake_gil
from oshmem_py.runtime.world cimport World
from oshmem_py.spml cimport am
from oshmem_py.spml.am_protocol cimport EXIT, Header, Messenger


cdef enum Notice:
    NONE = 0
    ARRIVED
    PASSED  # It has arrived with an exception under way, and does not wait.
    LEFT
    ALL_ARE_HERE
    SOME_HAVE_LEFT


cdef struct Attendance:
    int64_t rounds  # That the PE has reached: all, once it has left.
    int64_t awaited_round


cdef struct Roll:
    Attendance* pes
    int64_t round
    int missing  # From this round.
    int present  # Those that have not left.


cdef Messenger* messenger = NULL
cdef bint is_running = False
cdef Roll roll
cdef uint32_t verdict = NONE


cdef inline Header header_of(Notice notice) noexcept nogil:
    return Header(0, 0, 0, notice, 0)


cdef Outcome send(Caller* caller, int pe, Notice notice) noexcept nogil:
    cdef Header header = header_of(notice)
    return am.tell(messenger, caller, pe, EXIT, &header, NULL, 0)


cdef void reply(VC* vc, Notice notice) noexcept nogil:
    """As `send`, under the engine's lock."""
    cdef Header header = header_of(notice)
    cdef Request* request = new_request(messenger.engine)
    if request != NULL:
        request.on_done = free_request
        begin_active(messenger.engine, request, vc, EXIT, &header, NULL, 0)


cdef void close_round() noexcept nogil:
    cdef Engine* engine = messenger.engine
    cdef Notice verdict = ALL_ARE_HERE
    cdef int pe
    for pe in range(engine.size):
        if roll.pes[pe].awaited_round != roll.round:
            verdict = SOME_HAVE_LEFT
    for pe in range(engine.size):
        if roll.pes[pe].awaited_round == roll.round:
            reply(engine.connections[pe], verdict)
        roll.missing += roll.pes[pe].rounds == roll.round
    roll.round += 1


cdef void call_roll(int pe, Notice notice) noexcept nogil:
    """On PE 0, under the engine's lock."""
    cdef Attendance* attendance = &roll.pes[pe]
    roll.missing -= attendance.rounds < roll.round
    attendance.rounds = INT64_MAX if notice == LEFT else attendance.rounds + 1
    if notice == ARRIVED:
        attendance.awaited_round = attendance.rounds
    roll.present -= notice == LEFT
    while roll.missing == 0 and roll.present:
        close_round()


cdef void take_notice(VC* vc, const Header* header) noexcept nogil:
    """Runs under the engine's lock."""
    cdef Notice notice = <Notice>header.operand
    if notice in (ARRIVED, PASSED, LEFT):
        call_roll(vc.rank, notice)
    else:
        store_release(&verdict, notice)  # Pairs with `has_verdict`.
        wake(&messenger.engine.mailbox.sleepers)


cdef bint has_verdict(void* unused) noexcept nogil:
    return load_acquire(&verdict) != NONE


cdef void explain_roll_call(void* unused, Needs* needs) noexcept nogil:
    add_peer(needs, A_ROLL_CALL, -1)


cdef Outcome report(Caller* caller, Notice notice) noexcept nogil:
    """Complete this PE's operations, and then answer the roll call."""
    cdef Outcome outcome = am.quiet(messenger, caller)
    return send(caller, 0, notice) if outcome == OK or notice != ARRIVED else outcome


cdef void leave_for_good() noexcept nogil:
    cdef Caller caller = native_caller(True)
    if is_running:
        report(&caller, LEFT)


def begin(World world not None) -> None:
    """Take the peers' notices from now on, and tell PE 0 if MPI is finalized before `end`."""
    global messenger, is_running
    if roll.pes == NULL:
        roll.pes = <Attendance*>calloc(world.n_pes, sizeof(Attendance))
        if roll.pes == NULL:
            raise MemoryError
        roll.round, roll.missing, roll.present = 1, world.n_pes, world.n_pes
        call_on_leaving(leave_for_good)
    messenger = world.messenger
    messenger.take_exit_notice = take_notice
    is_running = True


def meet_to_finalize(World world not None) -> bool:
    """A barrier_all in which a PE that has exited counts as present. True if none has."""
    cdef Caller caller = collective_caller()
    store_release(&verdict, NONE)
    cdef Outcome outcome = report(&caller, ARRIVED)
    if outcome == OK:
        outcome = wait_until(messenger.engine, &caller, has_verdict, explain_roll_call, NULL, ANY_PEER, NULL)
    retake_gil(&caller)
    world.check("finalize", outcome, None)
    return load_acquire(&verdict) == ALL_ARE_HERE


def pass_finalize(World world not None) -> None:
    """Count as present at the others' `meet_to_finalize`, without waiting for them."""
    cdef Caller caller = python_caller()
    cdef Outcome outcome = report(&caller, PASSED)
    retake_gil(&caller)
    world.check("finalize", outcome, None)


def end() -> None:
    global is_running
    is_running = False
