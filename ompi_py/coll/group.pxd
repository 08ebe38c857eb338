from libc.stdint cimport uint32_t, uint64_t

from ompi_py.channel.waiting cimport wake
from ompi_py.coll.call cimport Call, Fault, Signature, differ, fingerprint_of, key_of, signature_of
from ompi_py.coll.shm_segment cimport STEP_HEADERS, CollSegment, mark_of
from ompi_py.pml.engine cimport Engine
from ompi_py.pml.progress cimport count_call
from ompi_py.system.atomics cimport compare_swap, load_relaxed, lowest_bit, release_fence, store_release64
from ompi_py.system.caller cimport COLLECTIVE_IN_PROGRESS, OK, Caller, Outcome
from ompi_py.system.lists cimport ListItem


cdef enum:
    REMEMBERED_RUNS = 16
    REMEMBERED_FAULTS = 8
    # The low bits of `news`. The others are a digest of the member's calls since all last heard each other.
    DIGESTS_DIFFER = 1
    FAULT_WAS_RAISED = 2  # Since then, so the difference is no news.
    NEWS_FLAGS = 3


cdef struct Subgroup:
    const int* members  # NULL: all of the group's, in order.
    int size
    int place  # Ours.


cdef struct Tiers:
    # The members of our node, and one leader of each node. If the tiers are flat, every member is a leader.
    Subgroup local
    Subgroup leaders
    # NULL if flat.
    int* order  # The members by node, and then by rank.
    int* starts  # By node, and one more: where its members begin in that.
    int* nodes  # By member.


cdef struct Run:
    # Consecutive calls with one signature.
    uint64_t since
    Signature signature


cdef struct FailedCall:
    uint64_t number
    Fault fault


cdef struct Group:
    ListItem listed
    Engine* engine
    uint64_t context
    int rank
    int size
    const int* world_ranks
    int node_count
    bint is_in_node_order
    Tiers tiers
    Tiers flat
    CollSegment* segment  # Or NULL.

    # Written by the thread that has claimed `state`. An inquiry reads the first four without that.
    uint32_t state  # OK, COLLECTIVE_IN_PROGRESS or COLLECTIVE_BROKEN.
    uint64_t begun  # The number of the latest call, or of a later step of it.
    uint64_t run_count
    Run runs[REMEMBERED_RUNS]
    Signature signature
    uint64_t fingerprint
    uint64_t key
    uint64_t digest
    bint has_raised_fault
    uint32_t news  # What we pass on in this call.
    uint32_t contents  # Of all the parts that we have heard of in a blocking call, our own included.
    int dissenter  # A member whose digest differs from ours, if one has been met.
    uint64_t last_meeting

    # Under the engine's lock. The numbers are also read without it.
    FailedCall failed_calls[REMEMBERED_FAULTS]  # By number.
    uint64_t first_deserted  # The earliest call that a member is known to have exited before, or 0,
    int deserter  # and that member.
    uint64_t called_off  # A step that a member is never going to post,
    Fault verdict  # and why.
    uint64_t deserted  # A step that a member has exited before.
    uint64_t recollected  # The call about which a member has last told us what it remembers.
    Run recollection  # Its purpose is 0 if that is nothing.


cdef Group* new_group(int rank, int size, const int* world_ranks, world_nodes) except NULL
cdef void free_group(Group* group) noexcept nogil
cdef void enlist(Group* group, Engine* engine, uint64_t context) noexcept
cdef void retire(Group* group) noexcept
cdef Group* find_group(uint64_t context) noexcept nogil
cdef bint recall(const Group* group, uint64_t number, Run* run) noexcept nogil


cdef inline bint has_two_tiers(const Group* group) noexcept nogil:
    return 1 < group.node_count < group.size


cdef inline int member_at(const Subgroup* among, int place) noexcept nogil:
    return place if among.members == NULL else among.members[place]


cdef inline int node_of(const Tiers* tiers, int member) noexcept nogil:
    return member if tiers.nodes == NULL else tiers.nodes[member]


cdef inline void remember_fault(Group* group, uint64_t number, Fault fault) noexcept nogil:
    group.failed_calls[number % REMEMBERED_FAULTS] = FailedCall(number, fault)


cdef inline void wake_members(const CollSegment* segment, uint32_t members) noexcept nogil:
    while members:
        wake(&segment.mailboxes[lowest_bit(members)].sleepers)
        members &= members - 1


cdef inline void begin_step(Group* group) noexcept nogil:
    cdef CollSegment* segment = group.segment
    cdef uint64_t step = group.begun + 1
    store_release64(&group.begun, step)  # Pairs with the acquire of an inquiry.
    group.key = key_of(group.context, step, group.fingerprint, 0)
    if segment != NULL:
        segment.ends[step % STEP_HEADERS] = segment.filled
        # No fence follows. A member asks to be woken long before it sleeps, and its naps are short.
        store_release64(mark_of(segment, group.rank, step), step)
        if load_relaxed(&segment.areas[0].short_of_room):
            wake_members(segment, segment.others)


cdef inline Outcome enter(Group* group, Caller* caller, const Call* call) noexcept nogil:
    """Claim the group, and give the call its number. `inquiry.conclude` follows if this is OK."""
    cdef Outcome outcome = <Outcome>load_relaxed(&group.engine.failure)
    if outcome != OK:
        return outcome
    caller.is_in_collective = True
    count_call(group.engine, caller)
    outcome = <Outcome>compare_swap(&group.state, OK, COLLECTIVE_IN_PROGRESS)
    if outcome != OK:
        return outcome
    cdef Signature signature = signature_of(call)
    if differ(signature, group.signature):
        group.signature, group.fingerprint = signature, fingerprint_of(signature)
        release_fence()  # Pairs with the one in `recall`.
        group.runs[group.run_count % REMEMBERED_RUNS] = Run(group.begun + 1, signature)
        store_release64(&group.run_count, group.run_count + 1)
    group.news = group.digest >> 35 << 2 | (FAULT_WAS_RAISED if group.has_raised_fault else 0)
    group.digest = (group.digest + group.fingerprint) * 0x9E3779B97F4A7C15ULL
    group.contents = call.contents
    begin_step(group)
    return OK


cdef inline void take_news(Group* group, int member, uint32_t news) noexcept nogil:
    if news != group.news:
        if (news ^ group.news) & ~NEWS_FLAGS:
            news |= DIGESTS_DIFFER
            group.dissenter = member
        group.news |= news & NEWS_FLAGS
