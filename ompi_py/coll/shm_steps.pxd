"""Taking one step in a collective segment: finding room, posting, and waiting for other members' posts."""

from libc.stdint cimport uint32_t, uint64_t

from ompi_py.coll.call cimport report_fault
from ompi_py.coll.executor cimport add_awaited_member
from ompi_py.coll.group cimport Group, take_news, wake_members
from ompi_py.coll.inquiry cimport is_called_off
from ompi_py.coll.schedule cimport Pace
from ompi_py.coll.shm_segment cimport DATA_RING, INLINE_DATA, LINE_PAIR, STEP_HEADERS, CollSegment, Payload
from ompi_py.coll.shm_segment cimport StepHeader, header_of, mark_of
from ompi_py.datatype.contents cimport merged
from ompi_py.datatype.convertor cimport copy_data_tuned
from ompi_py.instrument.meter cimport note_step, note_wait_for_room
from ompi_py.instrument.record cimport is_recording
from ompi_py.pml.progress cimport NODE_PEER, wait_until
from ompi_py.pml.wait_reasons cimport WaitReasons
from ompi_py.system.atomics cimport fetch_add, full_fence, load_acquire64, load_relaxed64, lowest_bit
from ompi_py.system.atomics cimport store_release64
from ompi_py.system.caller cimport OK, Caller, Outcome


cdef enum:
    POLLS_BEFORE_ASKING_FOR_ROOM = 64
    POLLS_BEFORE_INQUIRY = 128


cdef struct StepWait:
    Group* group
    Caller* caller
    uint32_t awaited  # A bit for each member.
    uint64_t step
    uint64_t polls
    bint is_for_room
    Pace pace


cdef inline const char* chunk_of(const Group* group, int member, size_t room) noexcept nogil:
    """What a member, who took `room` bytes for it, has posted for the current step."""
    cdef const Payload* payload = &header_of(group.segment, member, group.begun).payload
    if room <= INLINE_DATA:
        return payload.data
    return group.segment.areas[member].data_ring + payload.place


cdef inline bint have_posted(StepWait* wait) noexcept nogil:
    cdef Group* group = wait.group
    cdef const StepHeader* header
    while wait.awaited:
        header = header_of(group.segment, lowest_bit(wait.awaited), wait.step)
        if load_acquire64(&header.key) != group.key:  # Pairs with the release in `post`.
            return False
        take_news(group, lowest_bit(wait.awaited), header.news)
        group.contents = merged(group.contents, header.detail)
        wait.awaited &= wait.awaited - 1
    return True


cdef inline uint32_t yet_to_come(const StepWait* wait) noexcept nogil:
    cdef const CollSegment* segment = wait.group.segment
    cdef uint32_t missing = wait.awaited
    cdef int member
    for member in range(wait.group.size):
        if (
            load_acquire64(mark_of(segment, member, wait.step)) >= wait.step if wait.is_for_room
            else load_acquire64(&header_of(segment, member, wait.step).key) == wait.group.key
        ):
            missing &= ~(1U << member)
    return missing


cdef inline bint step_is_over(void* subject) noexcept nogil:
    cdef StepWait* wait = <StepWait*>subject
    if have_posted(wait):
        return True
    wait.polls += 1
    return wait.polls > POLLS_BEFORE_INQUIRY and is_called_off(
        wait.group, wait.caller, wait.awaited, &wait.pace
    )


cdef inline void explain_step_wait(void* subject, WaitReasons* reasons) noexcept nogil:
    cdef StepWait* wait = <StepWait*>subject
    cdef const Group* group = wait.group
    cdef uint32_t missing = yet_to_come(wait)
    cdef bint is_deserted = wait.is_for_room or load_relaxed64(&group.deserted) == wait.step
    reasons.needs_all = True
    while missing:
        add_awaited_member(reasons, group, group.signature, lowest_bit(missing), True, is_deserted)
        missing &= missing - 1


cdef inline bint have_made_room(void* subject) noexcept nogil:
    cdef StepWait* wait = <StepWait*>subject
    cdef const CollSegment* segment = wait.group.segment
    wait.polls += 1
    if wait.polls == POLLS_BEFORE_ASKING_FOR_ROOM:  # Asking costs every member a cache miss.
        fetch_add(&segment.areas[0].short_of_room, 1)
    # Pairs with the release in `begin_step`.
    while wait.awaited and load_acquire64(mark_of(segment, lowest_bit(wait.awaited), wait.step)) >= wait.step:
        wait.awaited &= wait.awaited - 1
    return wait.awaited == 0


cdef inline bint overruns(const CollSegment* segment, uint64_t reached, uint64_t end) noexcept nogil:
    return end - segment.ends[(reached - 1) % STEP_HEADERS] > DATA_RING


cdef inline Outcome wait_for_room(Group* group, Caller* caller, uint64_t step, uint64_t end) noexcept nogil:
    cdef CollSegment* segment = group.segment
    cdef StepWait wait = StepWait(group, caller, segment.others, segment.reached, 0, True, Pace(0, 0, 0))
    # Freeing half of the headers at once keeps us off the lines that the others are about to write.
    if step - wait.step > STEP_HEADERS // 2:
        wait.step = step - STEP_HEADERS // 2
    while overruns(segment, wait.step, end):
        wait.step += 1
    cdef Outcome outcome = wait_until(
        group.engine, caller, have_made_room, explain_step_wait, &wait, NODE_PEER, NULL
    )
    if is_recording:
        note_wait_for_room()
    if wait.polls >= POLLS_BEFORE_ASKING_FOR_ROOM:
        fetch_add(&segment.areas[0].short_of_room, <uint32_t>-1)
    if outcome == OK:
        segment.reached = wait.step
    return outcome


cdef inline Outcome take_chunk(
    Group* group, Caller* caller, uint64_t step, size_t room, char** chunk
) noexcept nogil:
    """Prepare the current step or the next, with `room` bytes to fill."""
    cdef CollSegment* segment = group.segment
    cdef uint64_t start = segment.filled, end = start
    cdef Outcome outcome
    if room > INLINE_DATA:
        if start % DATA_RING + room > DATA_RING:
            start += DATA_RING - start % DATA_RING
        end = start + (room + LINE_PAIR - 1) // LINE_PAIR * LINE_PAIR
    if step - segment.reached >= STEP_HEADERS - 1 or overruns(segment, segment.reached, end):
        outcome = wait_for_room(group, caller, step, end)
        if outcome != OK:
            return outcome
    segment.filled = segment.ends[step % STEP_HEADERS] = end
    cdef Payload* payload = &header_of(segment, group.rank, step).payload
    if room > INLINE_DATA:
        payload.place = start % DATA_RING
        chunk[0] = segment.areas[group.rank].data_ring + start % DATA_RING
    else:
        chunk[0] = payload.data
    return OK


cdef inline Outcome fill_chunk(Group* group, Caller* caller, const char* data, size_t size) noexcept nogil:
    cdef char* chunk = NULL
    cdef Outcome outcome = take_chunk(group, caller, group.begun, size, &chunk)
    if outcome == OK:
        copy_data_tuned(&group.segment.tuner, chunk, data, size)
    return outcome


cdef inline void post(Group* group, uint32_t detail, uint32_t readers) noexcept nogil:
    """Follows `take_chunk`."""
    cdef StepHeader* header = header_of(group.segment, group.rank, group.begun)
    header.news, header.detail = group.news, detail
    store_release64(&header.key, group.key)
    full_fence()  # So the last member to pass here sees every header, and every sleeper.
    wake_members(group.segment, readers)


cdef inline Outcome await_posts(
    Group* group, Caller* caller, uint32_t members, bint wakes_if_last
) noexcept nogil:
    cdef StepWait wait = StepWait(group, caller, members, group.begun, 0, False, Pace(0, 0, 0))
    cdef Outcome outcome = OK
    if not have_posted(&wait):
        outcome = wait_until(group.engine, caller, step_is_over, explain_step_wait, &wait, NODE_PEER, NULL)
    elif wakes_if_last:
        wake_members(group.segment, members)
    if is_recording:
        note_step(<uint32_t>group.fingerprint, group.signature.size)
    if outcome != OK:
        return outcome
    if wait.awaited:
        return report_fault(group.verdict)
    if members == group.segment.others:
        group.segment.reached = group.begun
    return OK


cdef inline Outcome meet(Group* group, Caller* caller) noexcept nogil:
    """Everyone hears everyone."""
    post(group, group.contents, 0)
    return await_posts(group, caller, group.segment.others, True)
