"""Running schedules. Whichever thread drives the engine carries them on, in bounded turns under its lock.

Only an operator without a kernel runs outside the lock, on a thread that may take the GIL. A schedule that
fails adds no more transfers and withdraws the receives that have not matched, but is over only when the rest
are: until then they use its buffers.
"""

from libc.stdint cimport uint32_t

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport nudge_helper, prepare_to_sleep, sleep, summon_helper, wake
from ompi_py.coll.call cimport BLOCKING, GAVE_UP, NO_FAULT, ON_OBJECTS, PERSISTENT, TOO_LONG, fingerprint_of
from ompi_py.coll.call cimport key_of, other_contents, report_fault
from ompi_py.coll.group cimport remember_fault, take_news
from ompi_py.coll.schedule cimport COMBINE, COPY, RECEIVE, SEND, SHORT_WORK, WAIT, Instruction, free_schedule
from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compat.cpython_signal cimport defer_handlers, resume_handlers
from ompi_py.datatype.block cimport block_differs
from ompi_py.datatype.contents cimport contents_differ, merged
from ompi_py.datatype.convertor cimport combine_data, move_data
from ompi_py.datatype.pieces cimport free_pieces
from ompi_py.instrument.meter cimport note_data_moved_since
from ompi_py.instrument.record cimport is_recording
from ompi_py.pml.create cimport Pml
from ompi_py.pml.engine cimport HAS_EXITED, POSTED, REFUSED, RUNNING_TASK, Engine, Task, complete
from ompi_py.pml.engine cimport free_request
from ompi_py.pml.engine cimport leave, new_request, new_uncapped_request, note_backlog
from ompi_py.pml.matching cimport ANY, Key
from ompi_py.pml.ob1 cimport ELASTIC, GOES_ON, WILL_WAIT, Transfer, note_fate, receive_for_task, send_for_task
from ompi_py.pml.ob1 cimport STAYS_BUSY, withdraw
from ompi_py.pml.progress cimport ANY_PEER, NODE_PEER, wait_until
from ompi_py.pml.wait_reasons cimport A_MEMBER, AN_ARRIVAL, NOTHING, OF_A_COLLECTIVE, WaitReason, add_peer
from ompi_py.pml.wait_reasons cimport add_reason
from ompi_py.system.atomics cimport fetch_add, full_fence, load_acquire, load_relaxed, load_relaxed64
from ompi_py.system.atomics cimport store_pointer, store_relaxed, store_relaxed64, store_release
from ompi_py.system.caller cimport NO_MEMORY, OK, PYTHON_RAISED, TRUNCATED, lock, python_caller, retake_gil
from ompi_py.system.caller cimport FORKED, unlock
from ompi_py.system.lists cimport append, is_empty, make_empty, unlink
from ompi_py.system.threads cimport start_thread


cdef enum:
    BYTES_PER_TURN = 256 << 10
    LEAST_WORTH_WAKING = 4 << 20  # For less, the helper begins within a tick or two.
    LONGEST_CACHED = 2 << 20  # Up to here the pml knows best how two members should trade.


cdef ListItem due_callbacks  # Of schedules that no thread need be waiting for. Under the engine's lock.
cdef Engine* callback_engine = NULL
cdef bint has_callback_thread = False
make_empty(&schedules)
make_empty(&due_callbacks)


cdef class Callback:
    """An operator that Python applies. `error` is what it has raised."""

    cdef int apply(self, char* result, const char* left, const char* right, size_t size) except -1:
        raise NotImplementedError


cdef inline bint is_blocking(const Schedule* schedule) noexcept nogil:
    return schedule.form == BLOCKING or schedule.form == ON_OBJECTS


cdef inline void add_to(uint32_t* count, int change) noexcept nogil:
    store_relaxed(count, count[0] + change)


cdef void finish(Schedule* schedule) noexcept nogil:
    """Its owner may free it at once."""
    cdef Engine* engine = schedule.engine
    cdef Group* group = schedule.group
    schedule.is_running = False
    add_to(&engine.tasks.unfinished, -1)
    add_to(&engine.tasks.unattended, -schedule.is_unattended)
    if schedule.form != PERSISTENT:
        unlink(&schedule.listed)
    if group == NULL:
        fetch_add(&engine.given_up, <uint32_t>-1)
        free_schedule(schedule)
        return
    if is_blocking(schedule):
        group.contents = schedule.heard
    elif schedule.fault.cause == NO_FAULT and schedule.outcome == OK:
        if contents_differ(schedule.heard, schedule.expected):
            schedule.fault = other_contents(-1, schedule.expected, schedule.heard)
    if schedule.outcome != OK and NO_FAULT < schedule.fault.cause < TOO_LONG:
        remember_fault(group, schedule.number, schedule.fault)
    elif schedule.outcome == OK and schedule.fault.cause >= TOO_LONG:
        schedule.outcome = report_fault(schedule.fault)
    cdef Request* request = schedule.request
    if request != NULL:
        request.outcome = schedule.outcome
    engine.sink.satisfied = True
    store_release(&schedule.is_done, True)  # Pairs with the acquire in `needs_its_caller`.
    if request != NULL:
        complete(engine, request)
    else:
        wake(&engine.mailbox.sleepers)


cdef inline void make_ready(Schedule* schedule) noexcept nogil:
    append(&schedule.engine.tasks.ready, &schedule.task.queued)
    note_backlog(schedule.engine, True)
    wake(&schedule.engine.mailbox.sleepers)


cdef inline bint is_resting(const Schedule* schedule) noexcept nogil:
    """Nothing but the end of its transfers will bring it forward."""
    return not (schedule.is_advancing or schedule.awaits_callback) and is_empty(&schedule.task.queued)


cdef void stop(Schedule* schedule, Outcome outcome) noexcept nogil:
    cdef bint was_advancing = schedule.is_advancing
    cdef Request* request
    cdef size_t index
    if schedule.outcome == OK:
        schedule.outcome = outcome
    schedule.is_advancing = True
    for index in range(schedule.round_start, schedule.next):
        request = schedule.instructions[index].request
        if request != NULL and request.stage == POSTED:
            withdraw(schedule.engine, request)
    schedule.is_advancing = was_advancing
    if schedule.pending == 0 and is_resting(schedule):
        finish(schedule)


cdef void call_off(Schedule* schedule, Fault fault) noexcept nogil:
    """Under the lock. It may be over, and freed, when this returns."""
    if schedule.outcome == OK:
        schedule.fault = fault
        stop(schedule, report_fault(fault))


cdef inline void take_receipt(
    Schedule* schedule, Instruction* receive, const Request* request
) noexcept nogil:
    if receive.block != NULL:
        receive.block.length = request.length
        if request.pieces != NULL:
            receive.block.pieces, receive.block.contents = request.pieces, request.contents
        if block_differs(receive.block, request.contents) and schedule.outcome == OK:
            schedule.fault = other_contents(request.vc.rank, receive.block.contents, request.contents)
    schedule.heard = merged(schedule.heard, request.contents)
    if is_blocking(schedule):
        take_news(schedule.group, receive.peer, request.entry.key.tag)
    if request.outcome == TRUNCATED and schedule.outcome == OK:
        schedule.fault = Fault(
            TOO_LONG, request.vc.rank, Signature(0, receive.size), Signature(0, request.length)
        )
    elif request.outcome == NO_MEMORY and schedule.outcome == OK:
        schedule.outcome = NO_MEMORY


cdef void take_transfer(Engine* engine, Request* request) noexcept nogil:
    """The continuation of every send and receive."""
    cdef Schedule* schedule = <Schedule*>request.continuation_state
    cdef Instruction* instruction = (<Instruction**>request.header)[0]
    if schedule.group == NULL:
        free_pieces(request.pieces)
    elif instruction.action == RECEIVE and not request.is_cancelled:
        take_receipt(schedule, instruction, request)
    if is_recording and not schedule.moving_since and request.length > engine.limits.eager:
        store_relaxed64(&schedule.moving_since, request.moving_since)
    instruction.request = NULL
    free_request(engine, request)
    schedule.pending -= 1
    if schedule.pending or not is_resting(schedule):
        return
    # The transports are in mid-delivery, so no transfer may begin here.
    cdef bint has_little_left = schedule.next + 1 >= schedule.count or not schedule.is_long
    if schedule.next >= schedule.last_transfer and has_little_left:
        advance(schedule, 0)
    else:
        engine.sink.satisfied = True
        make_ready(schedule)


cdef inline void track(Schedule* schedule, Instruction* instruction, Request* request) noexcept nogil:
    request.continuation_state = schedule
    (<Instruction**>request.header)[0] = instruction
    instruction.request = request
    schedule.pending += 1


cdef bint stays_busy(const Schedule* schedule, const Instruction* send) noexcept nogil:
    """Whether the round has another long send or copy of ours, or a receive that will take as long."""
    cdef const Instruction* other = send + 1
    cdef const Instruction* end = schedule.instructions + schedule.count
    if send > schedule.instructions and (send - 1).action == SEND and (send - 1).size > SHORT_WORK:
        return True
    while other < end and other.action != WAIT:
        if other.size > (LONGEST_CACHED if other.action == RECEIVE else SHORT_WORK):
            return True
        other += 1
    return False


cdef inline Outcome post_send(Schedule* schedule, Instruction* send) noexcept nogil:
    cdef Engine* engine = schedule.engine
    cdef bint waits = is_blocking(schedule)
    cdef Transfer transfer = Transfer(
        Key(schedule.key, engine.rank, schedule.group.news if waits else 0),
        schedule.group.world_ranks[send.peer], <char*>send.source, send.size,
        schedule.heard if send.block == NULL else send.block.contents
    )
    cdef Request* request
    cdef bint is_last = schedule.next + 1 == schedule.count or send[1].action != SEND
    engine.sink.is_batching |= not is_last
    cdef int mode = WILL_WAIT if waits else 0
    if send.size > engine.limits.eager and stays_busy(schedule, send):
        mode |= STAYS_BUSY
    cdef Outcome outcome = send_for_task(engine, &transfer, mode, take_transfer, &request)
    if request != NULL:
        track(schedule, send, request)
    if engine.sink.is_batching and (is_last or outcome != OK):
        engine.sink.is_batching = False
        if engine.shm != NULL:
            engine.shm.end_batch(engine.shm)
    return outcome


cdef inline Outcome post_receive(Schedule* schedule, Instruction* receive) noexcept nogil:
    cdef int peer = schedule.group.world_ranks[receive.peer]
    cdef Transfer transfer = Transfer(Key(schedule.key, peer, ANY), peer, receive.target, receive.size, 0)
    cdef Request* request = new_uncapped_request(schedule.engine)
    if request == NULL:
        return NO_MEMORY
    track(schedule, receive, request)
    request.on_done = take_transfer
    cdef bint is_elastic = schedule.form == ON_OBJECTS and receive.block != NULL
    receive_for_task(schedule.engine, request, &transfer, ELASTIC if is_elastic else 0)
    return OK


cdef inline size_t work_on(Schedule* schedule, const Instruction* instruction, size_t budget) noexcept nogil:
    """Copy or combine about so many bytes more, and tell how many."""
    cdef size_t done = schedule.done_bytes, size = instruction.size - done
    cdef bint must_go_whole = <size_t>(instruction.target - instruction.source) < instruction.size
    if instruction.action == COPY:
        size = size if must_go_whole else min(size, budget)
        move_data(instruction.target + done, instruction.source + done, size)
    else:
        if size > budget:
            size = budget - budget % schedule.reduction.item_size
        combine_data(
            schedule.reduction, instruction.target + done, instruction.source + done,
            instruction.operand + done, size
        )
    schedule.done_bytes = (done + size) if done + size < instruction.size else 0
    return size


cdef inline void ask_for_callback(Schedule* schedule) noexcept nogil:
    cdef Engine* engine = schedule.engine
    store_release(&schedule.awaits_callback, True)
    if not is_blocking(schedule):
        append(&due_callbacks, &schedule.task.queued)
        add_to(&engine.tasks.callbacks_due, 1)
    wake(&engine.mailbox.sleepers)


cdef void advance(Schedule* schedule, size_t budget) noexcept nogil:
    """Go on as far as can be, with `budget` bytes for long work. It may be over, and freed, afterwards."""
    cdef Instruction* instruction
    cdef Outcome outcome = OK
    schedule.is_advancing = True
    while schedule.next < schedule.count and schedule.outcome == OK and outcome == OK:
        instruction = &schedule.instructions[schedule.next]
        if instruction.action == SEND:
            outcome = post_send(schedule, instruction)
            budget = 0  # A frame for another node leaves only once the lock is free.
        elif instruction.action == RECEIVE:
            outcome = post_receive(schedule, instruction)
        elif instruction.action == WAIT:
            if schedule.pending:
                break
            schedule.round_start = schedule.next
        elif instruction.action == COMBINE and schedule.callback != NULL:
            ask_for_callback(schedule)
            break
        elif instruction.size <= SHORT_WORK:
            work_on(schedule, instruction, SHORT_WORK)
        elif budget <= SHORT_WORK:
            make_ready(schedule)
            break
        else:
            budget -= min(budget, work_on(schedule, instruction, budget))
            if schedule.done_bytes:
                continue
        schedule.next += 1
    schedule.is_advancing = False
    if outcome != OK or schedule.outcome != OK:
        stop(schedule, outcome)
    elif schedule.next == schedule.count and schedule.pending == 0:
        finish(schedule)


cdef void take_turn(Task* task) noexcept nogil:
    advance(<Schedule*>task, BYTES_PER_TURN)


cdef void add_awaited_member(
    WaitReasons* reasons, const Group* group, Signature signature, int member, bint needs_its_program,
    bint is_deserted
) noexcept nogil:
    """A member that has exited may have been in this call, and its engine is yet to say what became of it."""
    cdef int peer = group.world_ranks[member]
    cdef const VC* vc = group.engine.connections[peer]
    cdef bint will_answer = vc != NULL and vc.heard & HAS_EXITED and not is_deserted
    add_reason(
        reasons,
        WaitReason(
            A_MEMBER if needs_its_program and not will_answer else AN_ARRIVAL, peer,
            Key(signature.purpose, OF_A_COLLECTIVE, 0), signature.size
        )
    )


cdef void explain_task(Task* task, void* reasons) noexcept nogil:
    cdef const Schedule* schedule = <Schedule*>task
    cdef const Instruction* instruction
    cdef size_t index
    if not schedule.is_running or not is_resting(schedule):
        add_peer(<WaitReasons*>reasons, NOTHING, -1)
        return
    if schedule.deserter >= 0:
        add_awaited_member(
            <WaitReasons*>reasons, schedule.group, schedule.signature, schedule.deserter, True, True
        )
    for index in range(schedule.round_start, schedule.next):
        instruction = &schedule.instructions[index]
        if instruction.request != NULL and instruction.peer != schedule.deserter:
            add_awaited_member(
                <WaitReasons*>reasons, schedule.group, schedule.signature, instruction.peer,
                instruction.request.stage == POSTED or instruction.request.flags & REFUSED, False
            )


cdef void begin(Schedule* schedule, uint64_t key, Request* request) noexcept nogil:
    schedule.task.take_turn, schedule.task.explain = take_turn, explain_task
    schedule.key, schedule.request, schedule.heard = key, request, schedule.contents
    schedule.next = schedule.round_start = schedule.done_bytes = schedule.pending = schedule.moving_since = 0
    schedule.is_done = schedule.awaits_callback = schedule.is_unattended = False
    schedule.deserter = -1
    schedule.is_running = True
    schedule.outcome, schedule.pace.next_time = OK, 0
    schedule.fault.cause = NO_FAULT
    if schedule.own_fault.cause != NO_FAULT:
        schedule.fault = schedule.own_fault
    if is_empty(&schedule.listed):
        append(&schedules, &schedule.listed)
    add_to(&schedule.engine.tasks.unfinished, 1)
    advance(schedule, 0)


cdef VC* awaited_connection(const Schedule* schedule) noexcept nogil:
    cdef size_t index
    for index in range(schedule.round_start, schedule.next):
        if schedule.instructions[index].request != NULL:
            return schedule.instructions[index].request.vc
    return NULL


cdef void call_back(Schedule* schedule, Caller* caller) noexcept:
    """Apply the operator to the next instruction's operands, and go on."""
    cdef Callback callback = <Callback>schedule.callback
    cdef Engine* engine = schedule.engine
    cdef const Instruction* instruction = &schedule.instructions[schedule.next]
    cdef bint has_failed = False
    try:
        callback.apply(instruction.target, instruction.source, instruction.operand, instruction.size)
    except BaseException as error:
        callback.error, has_failed = error, True
    lock(&engine.sink.lock, caller)
    schedule.next += 1
    if has_failed:
        call_off(schedule, Fault(GAVE_UP, engine.rank, schedule.signature, schedule.signature))
    store_relaxed(&schedule.awaits_callback, False)
    advance(schedule, 0)
    leave(engine, caller)
    retake_gil(caller)


cdef void run_due_callbacks() noexcept:
    cdef Caller caller = python_caller()
    cdef ListItem* due = NULL
    while due != &due_callbacks and not load_relaxed(&callback_engine.failure):
        lock(&callback_engine.sink.lock, &caller)
        due = due_callbacks.next
        if due != &due_callbacks:
            unlink(due)
            add_to(&callback_engine.tasks.callbacks_due, -1)
            fetch_add(&callback_engine.tasks.callbacks_running, 1)
        unlock(&callback_engine.sink.lock)
        retake_gil(&caller)
        if due != &due_callbacks:
            defer_handlers()  # What one raises is for the call that lends us its thread.
            call_back(<Schedule*>due, &caller)
            fetch_add(&callback_engine.tasks.callbacks_running, <uint32_t>-1)
            resume_handlers()


cdef void* serve_callbacks(void* unused) noexcept nogil:
    cdef uint32_t* bell = &callback_engine.tasks.callback_bell
    while not load_relaxed(&callback_engine.failure):
        if sleep(bell, prepare_to_sleep(bell), -1):
            halt_if_python_is_ending()
            with gil:
                run_due_callbacks()
    return NULL


def allow_callbacks(Pml pml not None, bint on_own_thread) -> None:
    """Call before a schedule with a Callback starts. Our thread applies it while the program is away."""
    global callback_engine, has_callback_thread
    callback_engine = pml.engine
    (<void**>&callback_engine.tasks.run_callbacks)[0] = <void*>run_due_callbacks
    if on_own_thread and not has_callback_thread:
        has_callback_thread = start_thread(b"ompi-py-op", serve_callbacks)
        if not has_callback_thread:
            raise OSError("cannot start a thread for the operators of nonblocking reductions")


cdef bint needs_its_caller(void* schedule) noexcept nogil:
    return load_acquire(&(<Schedule*>schedule).is_done) or load_acquire(
        &(<Schedule*>schedule).awaits_callback
    )


cdef void explain_schedule(void* schedule, WaitReasons* reasons) noexcept nogil:
    reasons.needs_all = True
    explain_task(<Task*>schedule, reasons)


ctypedef void (*CallBack)(Schedule* schedule, Caller* caller) noexcept nogil


cdef Outcome run_schedule(Schedule* schedule, Caller* caller) noexcept nogil:
    """For a blocking call. `end_schedule` follows, whatever this returns."""
    cdef Engine* engine = schedule.engine
    cdef Outcome outcome = OK
    schedule.is_done = True
    if schedule.lacks_memory:
        return NO_MEMORY
    lock(&engine.sink.lock, caller)
    begin(schedule, schedule.group.key, NULL)
    cdef VC* peer = awaited_connection(schedule)
    leave(engine, caller)
    while not load_acquire(&schedule.is_done):
        outcome = wait_until(
            engine, caller, needs_its_caller, explain_schedule, schedule,
            NODE_PEER if schedule.group.node_count == 1 else ANY_PEER, peer
        )
        if is_recording:
            note_data_moved_since(load_relaxed64(&schedule.moving_since))
        if outcome != OK:
            return outcome
        if load_acquire(&schedule.awaits_callback):
            retake_gil(caller)
            (<CallBack><void*>call_back)(schedule, caller)
    if schedule.outcome != OK and schedule.fault.cause != NO_FAULT:
        report_fault(schedule.fault)
    return schedule.outcome


cdef void end_schedule(Schedule* schedule, Caller* caller) noexcept nogil:
    """Free it. If it has been interrupted, it counts in `given_up` until its transfers are over."""
    cdef Engine* engine = schedule.engine
    if load_acquire(&schedule.is_done) and schedule.form != PERSISTENT:
        free_schedule(schedule)
        return
    if load_relaxed(&engine.failure) == FORKED:
        return  # The lock may be held by a thread that a fork left behind.
    lock(&engine.sink.lock, caller)
    unlink(&schedule.listed)
    if schedule.is_running:
        fetch_add(&engine.given_up, 1)
        schedule.group, schedule.awaits_callback = NULL, False
        unlink(&schedule.task.queued)
        schedule.is_advancing = True
        stop(schedule, PYTHON_RAISED)
        schedule.is_advancing = False
        if schedule.pending:
            note_fate(GOES_ON)
        else:
            finish(schedule)
    else:
        free_schedule(schedule)
    unlock(&engine.sink.lock)


cdef void keep_schedule(Schedule* schedule, Caller* caller) noexcept nogil:
    """For a persistent call, about which members may ask before and between its runs."""
    lock(&schedule.engine.sink.lock, caller)
    append(&schedules, &schedule.listed)
    unlock(&schedule.engine.sink.lock)


cdef Outcome start_schedule(Schedule* schedule, Caller* caller, Request** request) noexcept nogil:
    """Unless this fails, `request` completes when the run is over."""
    cdef Engine* engine = schedule.engine
    cdef Outcome outcome = <Outcome>load_relaxed(&engine.failure)
    if outcome != OK:
        return outcome
    lock(&engine.sink.lock, caller)
    cdef Request* new = new_request(engine)
    if new == NULL:
        outcome = engine.requests.failure
        unlock(&engine.sink.lock)
        return outcome
    new.stage, new.data, new.size, new.length, new.vc = RUNNING_TASK, <char*>schedule, 0, 0, NULL
    request[0] = new
    cdef uint64_t key = schedule.group.key
    if schedule.form == PERSISTENT:
        schedule.starts += 1
        key = key_of(
            schedule.group.context, schedule.number, fingerprint_of(schedule.signature), schedule.starts
        )
    begin(schedule, key, new)
    # What has only short receives left is over in the first call that looks.
    cdef bint needs_helper = schedule.is_running and (
        schedule.next < schedule.last_send or schedule.is_long or schedule.callback != NULL
    )
    if schedule.is_running:
        store_pointer(<void**>&new.vc, awaited_connection(schedule))
    cdef bint is_worth_waking = schedule.bytes >= LEAST_WORTH_WAKING
    if needs_helper:
        schedule.is_unattended = True
        add_to(&engine.tasks.unattended, 1)
    leave(engine, caller)
    if needs_helper:
        full_fence()  # Pairs with the helper's, before it sleeps.
        (summon_helper if is_worth_waking else nudge_helper)(engine.mailbox)
    return OK
