"""Finding out why a collective does not end, by asking the members for which it waits.

A member that has waited a while tells them its call's number and signature, and again at growing intervals.
Their engines answer only if something is wrong or may be: they made another call under that number, or are
past it. An answer comes behind all that its sender has sent, so what has not arrived by then never will.

Everything here runs under the engine's lock, unless it takes a Caller.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.coll.call cimport FORGOTTEN_CALL, GAVE_UP, OTHER_CALL, OTHER_EARLIER_CALL
from ompi_py.coll.call cimport REFUSAL, UNPAIRED_PART, Fault, Signature, differ, fingerprint_of, key_of
from ompi_py.coll.call cimport latest_fault, operation_in, report_fault
from ompi_py.coll.executor cimport call_off, schedules
from ompi_py.coll.group cimport REMEMBERED_FAULTS, Run, find_group, recall, remember_fault
from ompi_py.coll.schedule cimport Instruction, Schedule
from ompi_py.coll.shm_segment cimport header_of, mark_of
from ompi_py.pml.departures cimport alert_waits
from ompi_py.pml.engine cimport ACTIVE_HEADER, HAS_EXITED, INQUIRY, POSTED, Request, connection, free_request
from ompi_py.pml.engine cimport leave, leave_work_behind, new_uncapped_request
from ompi_py.pml.matching cimport ANY, Key, find_message
from ompi_py.pml.progress cimport ANY_PEER, wait_until
from ompi_py.pml.receiving cimport discard_matching
from ompi_py.pml.sending cimport begin_active
from ompi_py.pml.wait_reasons cimport AN_ANSWER, WaitReasons, add_peer
from ompi_py.system.atomics cimport load_acquire, load_acquire64, lowest_bit, store_relaxed64
from ompi_py.system.atomics cimport store_release64
from ompi_py.system.caller cimport COLLECTIVE_BROKEN, MEMBER_GAVE_UP, OUT_OF_STEP, lock
from ompi_py.system.caller cimport unlock
from ompi_py.system.linux cimport MILLISECOND, now_ns
from ompi_py.system.lists cimport ListItem


cdef enum:
    # A question wakes the helper of a member that computes, so short waits ask nothing.
    FIRST_INTERVAL = 25 * MILLISECOND
    LONGEST_INTERVAL = 1000 * MILLISECOND  # Well under what it takes to find a deadlock.
    SCHEDULES_PER_TIMER = 16
    MOST_SEARCHED_MEMBERS = 32


cdef enum Kind:
    QUESTION
    ANSWER
    DESERTION  # The answer of a member that has exited before the call, or is stuck for one that has.
    RECALL  # What was your call of this number?
    RECOLLECTION


cdef struct Inquiry:
    Kind kind
    # The asker's, which the answer repeats.
    int member
    uint32_t start
    uint64_t context
    uint64_t number
    Signature signature
    # The answer's.
    Run run  # Its purpose is 0 if the call is forgotten.
    bint had_strays  # Messages of the asker's that the member will never receive.
    int deserter
    Fault fault


cdef void forget_inquiry(Engine* engine, Request* request) noexcept nogil:
    free(request.data)
    free_request(engine, request)


cdef bint send(Engine* engine, VC* vc, const Inquiry* inquiry) noexcept nogil:
    """False without memory. A question is then asked again later."""
    cdef char header[ACTIVE_HEADER]
    cdef char* copy = <char*>malloc(sizeof(Inquiry)) if vc != NULL else NULL
    cdef Request* request = new_uncapped_request(engine) if copy != NULL else NULL
    if request == NULL:
        free(copy)
        return False
    memset(header, 0, sizeof(header))
    memcpy(copy, inquiry, sizeof(Inquiry))
    request.on_done = forget_inquiry
    begin_active(engine, request, vc, INQUIRY, header, copy, sizeof(Inquiry))
    if vc.rank == engine.rank:
        leave_work_behind(engine)
    return True


cdef bint ask(
    Group* group, Kind kind, int member, uint64_t number, uint32_t start, Signature signature
) noexcept nogil:
    cdef Inquiry inquiry
    memset(&inquiry, 0, sizeof(inquiry))
    inquiry.kind, inquiry.member, inquiry.start = kind, member, start
    inquiry.context, inquiry.number, inquiry.signature = group.context, number, signature
    return send(group.engine, connection(group.engine, group.world_ranks[member]), &inquiry)


cdef bint is_time_to_ask(const Engine* engine, Pace* pace, int64_t now) noexcept nogil:
    cdef uint32_t departures = load_acquire(&engine.departures)
    if pace.next_time == 0:
        pace[0] = Pace(now + FIRST_INTERVAL, FIRST_INTERVAL, departures)
    if now < pace.next_time and departures == pace.departures:
        return False
    pace.interval = min(2 * pace.interval, <int64_t>LONGEST_INTERVAL)
    pace.next_time, pace.departures = now + pace.interval, departures
    return True


cdef void run_timers(Engine* engine, int64_t now) noexcept nogil:
    cdef ListItem* list_item = schedules.next
    cdef const Instruction* instruction
    cdef Schedule* schedule
    cdef size_t index
    cdef int asked = 0
    store_relaxed64(&engine.tasks.next_timer, now + FIRST_INTERVAL // 2)
    while list_item != &schedules and asked < SCHEDULES_PER_TIMER and not engine.has_exited:
        schedule = schedule_of(list_item)
        if schedule.is_running and is_time_to_ask(engine, &schedule.pace, now):
            asked += 1
            for index in range(schedule.round_start, schedule.next):
                instruction = &schedule.instructions[index]
                if instruction.request != NULL:
                    ask(
                        schedule.group, QUESTION, instruction.peer, schedule.number, schedule.starts,
                        schedule.signature
                    )
        list_item = list_item.next


cdef bint is_called_off(Group* group, Caller* caller, uint32_t awaited, Pace* pace) noexcept nogil:
    """For a long wait for these members to post a step."""
    cdef Engine* engine = group.engine
    cdef uint64_t step = group.begun
    cdef const VC* vc
    cdef bint has_exited
    cdef int member
    if load_acquire64(&group.called_off) == step:  # Pairs with the release in `take_answer`.
        return True
    if not is_time_to_ask(engine, pace, now_ns()):
        return False
    lock(&engine.sink.lock, caller)
    while awaited:
        member = lowest_bit(awaited)
        awaited &= awaited - 1
        vc = engine.connections[group.world_ranks[member]]
        has_exited = vc != NULL and vc.heard & HAS_EXITED
        if has_exited or load_acquire64(mark_of(group.segment, member, step)) >= step:
            ask(group, QUESTION, member, step, 0, group.signature)
    leave(engine, caller)
    return False


cdef inline Schedule* schedule_of(ListItem* listed) noexcept nogil:
    return <Schedule*>(<char*>listed - <size_t>&(<Schedule*>NULL).listed)


cdef Schedule* find_schedule(const Group* group, uint64_t number) noexcept nogil:
    cdef ListItem* list_item = schedules.next
    while list_item != &schedules:
        if schedule_of(list_item).group == group and schedule_of(list_item).number == number:
            return schedule_of(list_item)
        list_item = list_item.next
    return NULL


cdef bint is_past(const Group* group, const Schedule* schedule, const Inquiry* question) noexcept nogil:
    """Whether we will add nothing more to that call. One that was interrupted ends with its rank."""
    if schedule == NULL:
        return load_acquire(&group.state) == OK or question.number < load_acquire64(&group.begun)
    if schedule.starts != question.start:
        return schedule.starts > question.start
    return not schedule.is_running or schedule.outcome != OK


cdef int known_deserter(const Group* group, const Schedule* schedule, const Inquiry* question) noexcept nogil:
    """A member for lack of whom we cannot go on with that call, or -1."""
    if schedule != NULL:
        return schedule.deserter if schedule.is_running else -1
    if group == NULL or load_acquire(&group.state) != COLLECTIVE_BROKEN:
        return -1
    return group.deserter if 0 < group.first_deserted <= question.number else -1


cdef void take_question(Engine* engine, VC* vc, Inquiry* inquiry) noexcept nogil:
    cdef Group* group = find_group(inquiry.context)
    cdef Schedule* schedule = NULL
    cdef bint has_begun = group != NULL and inquiry.number <= load_acquire64(&group.begun)
    cdef bint is_other_call = False
    if has_begun:
        schedule = find_schedule(group, inquiry.number)
        if schedule != NULL:
            inquiry.run = Run(inquiry.number, schedule.signature)
        elif not recall(group, inquiry.number, &inquiry.run):
            inquiry.run.signature.purpose = 0
        is_other_call = inquiry.run.signature.purpose and differ(inquiry.run.signature, inquiry.signature)
    if not (is_other_call or (has_begun and is_past(group, schedule, inquiry))):
        inquiry.deserter = known_deserter(group, schedule, inquiry)
        if inquiry.deserter < 0 and engine.has_exited:
            inquiry.deserter = inquiry.member
        if inquiry.deserter >= 0:
            inquiry.kind = DESERTION
            send(engine, vc, inquiry)
        return
    if schedule != NULL and schedule.starts == inquiry.start and schedule.outcome != OK:
        inquiry.fault = schedule.fault
    elif group.failed_calls[inquiry.number % REMEMBERED_FAULTS].number == inquiry.number:
        inquiry.fault = group.failed_calls[inquiry.number % REMEMBERED_FAULTS].fault
    cdef Key strays = Key(
        key_of(inquiry.context, inquiry.number, fingerprint_of(inquiry.signature), inquiry.start), vc.rank,
        ANY
    )
    inquiry.kind, inquiry.had_strays = ANSWER, find_message(&engine.unexpected, &strays) != NULL
    if send(engine, vc, inquiry):  # First, or the asker might take its sends for received.
        discard_matching(engine, &strays)


cdef Fault fault_in(const Inquiry* answer, int peer) noexcept nogil:
    """Supposing that there is one."""
    cdef Signature theirs = answer.run.signature
    if theirs.purpose and differ(theirs, answer.signature):
        return Fault(
            GAVE_UP if operation_in(theirs) == REFUSAL else OTHER_CALL, peer, answer.signature, theirs
        )
    if answer.fault.cause in (OTHER_CALL, GAVE_UP):
        return Fault(answer.fault.cause, answer.fault.peer, answer.signature, answer.fault.theirs)
    return Fault(UNPAIRED_PART, peer, answer.signature, theirs)


cdef bint awaits_message(const Schedule* schedule, int member) noexcept nogil:
    cdef const Instruction* instruction
    cdef size_t index
    for index in range(schedule.round_start, schedule.next):
        instruction = &schedule.instructions[index]
        if instruction.peer == member and instruction.request != NULL and instruction.request.stage == POSTED:
            return True
    return False


cdef void take_answer(Engine* engine, VC* vc, const Inquiry* answer) noexcept nogil:
    cdef Group* group = find_group(answer.context)
    if group == NULL:
        return
    cdef Schedule* schedule = find_schedule(group, answer.number)
    cdef Signature theirs = answer.run.signature
    cdef bint is_other_call = theirs.purpose and differ(theirs, answer.signature)
    cdef Key strays = Key(key_of(answer.context, answer.number, fingerprint_of(theirs), 0), vc.rank, ANY)
    if is_other_call:
        discard_matching(engine, &strays)
    if answer.kind == DESERTION and not 0 < group.first_deserted <= answer.number:
        group.first_deserted, group.deserter = answer.number, answer.deserter
    if schedule != NULL:
        if not schedule.is_running or schedule.starts != answer.start:
            return
        if answer.kind == DESERTION:
            if schedule.deserter < 0:
                schedule.deserter = answer.deserter
                alert_waits(engine)
        elif is_other_call or answer.had_strays or awaits_message(schedule, answer.member):
            call_off(schedule, fault_in(answer, vc.rank))
    elif group.segment == NULL or answer.number <= group.called_off:
        pass
    elif answer.kind == DESERTION:
        if answer.number > group.deserted:
            store_relaxed64(&group.deserted, answer.number)
            alert_waits(engine)
    elif load_acquire64(&header_of(group.segment, answer.member, answer.number).key) != key_of(
        answer.context, answer.number, fingerprint_of(answer.signature), 0
    ):
        group.verdict = fault_in(answer, vc.rank)
        store_release64(&group.called_off, answer.number)
        wake(&engine.mailbox.sleepers)


cdef void take_inquiry(Engine* engine, VC* vc, const char* data, size_t size) noexcept nogil:
    cdef Inquiry inquiry
    if size != sizeof(Inquiry):
        return
    memcpy(&inquiry, data, size)
    cdef Group* group = find_group(inquiry.context)
    if inquiry.kind == QUESTION:
        take_question(engine, vc, &inquiry)
    elif inquiry.kind == RECALL:
        inquiry.kind = RECOLLECTION
        if group == NULL or not recall(group, inquiry.number, &inquiry.run):
            inquiry.run.signature.purpose = 0
        send(engine, vc, &inquiry)
    elif inquiry.kind != RECOLLECTION:
        if group != NULL and 0 <= inquiry.member < group.size and inquiry.deserter < group.size:
            take_answer(engine, vc, &inquiry)
    elif group != NULL:
        group.recollection = inquiry.run
        store_release64(&group.recollected, inquiry.number)
        wake(&engine.mailbox.sleepers)


cdef void answer_inquiries(Engine* engine) noexcept nogil:
    """Without the lock, before the first collective."""
    engine.tasks.run_timers, engine.tasks.take_inquiry = run_timers, take_inquiry


cdef struct RecallWait:
    Group* group
    int member
    uint64_t number


cdef bint has_recollected(void* subject) noexcept nogil:
    cdef RecallWait* wait = <RecallWait*>subject
    return load_acquire64(&wait.group.recollected) == wait.number


cdef void explain_recall(void* subject, WaitReasons* reasons) noexcept nogil:
    cdef RecallWait* wait = <RecallWait*>subject
    add_peer(reasons, AN_ANSWER, wait.group.world_ranks[wait.member])


cdef Outcome compare_calls(Group* group, Caller* caller, int member) noexcept nogil:
    """Go back through a member's calls and ours. OK if they do not differ, as far as both remember."""
    cdef Engine* engine = group.engine
    cdef RecallWait wait = RecallWait(group, member, group.begun)
    cdef Outcome outcome
    cdef bint has_asked
    cdef int peer = group.world_ranks[member]
    cdef Run ours
    while wait.number > group.last_meeting and recall(group, wait.number, &ours):
        lock(&engine.sink.lock, caller)
        store_relaxed64(&group.recollected, 0)
        has_asked = ask(group, RECALL, member, wait.number, 0, ours.signature)
        leave(engine, caller)
        if not has_asked:
            break
        outcome = wait_until(engine, caller, has_recollected, explain_recall, &wait, ANY_PEER, NULL)
        if outcome != OK or not group.recollection.signature.purpose:
            return outcome
        if differ(ours.signature, group.recollection.signature):
            return report_fault(
                Fault(OTHER_EARLIER_CALL, peer, ours.signature, group.recollection.signature)
            )
        wait.number = max(ours.since, group.recollection.since) - 1
    return OK


cdef Outcome look_back(Group* group, Caller* caller) noexcept nogil:
    """Some members have made different calls since all last met. Find one whose calls are not ours."""
    cdef Outcome outcome = OK if group.dissenter < 0 else compare_calls(group, caller, group.dissenter)
    cdef int member
    for member in range(min(group.size, <int>MOST_SEARCHED_MEMBERS)):
        if outcome == OK and member not in (group.rank, group.dissenter):
            outcome = compare_calls(group, caller, member)
    group.dissenter = -1
    return outcome if outcome != OK else report_fault(
        Fault(FORGOTTEN_CALL, -1, group.signature, group.signature)
    )


cdef Outcome conclude_failure(Group* group, Caller* caller, Outcome outcome) noexcept nogil:
    """A fault has cost every member one number, so they can go on. Anything else leaves them out of step."""
    if outcome != OUT_OF_STEP and outcome != MEMBER_GAVE_UP:
        store_release(&group.state, COLLECTIVE_BROKEN)
        return outcome
    lock(&group.engine.sink.lock, caller)
    remember_fault(group, group.begun, latest_fault())
    unlock(&group.engine.sink.lock)
    group.has_raised_fault = True
    store_release(&group.state, OK)
    return outcome
