"""OpenSHMEM for compiled callers, which is all that `capi` and Numba call. Any thread may, GIL or no GIL.

Each function carries out the call if its arguments are of the common kinds and valid. Any other call it
makes in Python, which raises, or else knows what was meant. So the two cannot differ in what they refuse, or
in how.
"""

from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy
cimport numpy as cnp

from ompi_py.btl.btl cimport LEAST_FRAGMENT
from ompi_py.coll cimport coll
from ompi_py.compiled.argument cimport ABSENT, DONE, ITEM, NONE, OBJECT, TEXT, Argument, is_below, is_instance
from ompi_py.compiled.failures cimport orphan
from ompi_py.compiled.gil cimport GilState, begin, restore
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.kernels.elements cimport Element, Reduction, reductions
from ompi_py.system.atomics cimport fetch_add, load_relaxed
from ompi_py.system.caller cimport NO_MEMORY, OK, Caller, Outcome
from oshmem_py.args.checks cimport INCREMENT, Choice, atomic_ops, comparisons, element_numbered, operators
from oshmem_py.args.checks cimport signal_ops
from oshmem_py.args.handles cimport Context, ContextHandle, Handle, TeamHandle, Words, is_live
from oshmem_py.args.rules cimport INTEGERS, INTEGERS_OR_FLOATS, INTEGERS_OR_SHORTS, Elements, is_aligned
from oshmem_py.atomic.cpu cimport ADD, AND, COMPARE_SWAP, FETCH, OR, SWAP, XOR, Amo
from oshmem_py.compiled.call cimport CALL_VERSION, are_alike, find_bits, find_bytes, find_integer, is_local
from oshmem_py.compiled.call cimport is_symmetric, is_word
from oshmem_py.compiled.fallback cimport in_python, refuse_as_signed, report
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime cimport world as operations
from oshmem_py.runtime.wait_until cimport ALL, Comparison, matches, observe, set_comparison
from oshmem_py.runtime.world cimport TeamInfo, compiled_collectives, current, latest
from oshmem_py.spml.am_protocol cimport store_bits
from ompi_py.kernels.strided cimport overlap

from oshmem_py.api import signals
from oshmem_py.args import handles


ctypedef CallStatus (*Collective)(const Call* call) noexcept nogil


cdef enum:
    MOST_SPELLINGS = 18
    LONGEST_SPELLING = 7


cdef struct Spellings:
    int count
    uint64_t keys[MOST_SPELLINGS]
    int meanings[MOST_SPELLINGS]


cdef object Signal = signals.Signal, EVERYONE = handles.EVERYONE, NEIGHBOURS = handles.NEIGHBOURS
cdef Spellings COMPARISONS = spellings_of(comparisons), SIGNAL_OPS = spellings_of(signal_ops)
cdef Spellings ATOMIC_OPS = spellings_of(atomic_ops), OPERATORS = spellings_of(operators)


cdef Spellings spellings_of(Choice choice):
    cdef Spellings table
    assert len(choice.meanings) <= MOST_SPELLINGS
    table.count = len(choice.meanings)
    for index, (spelling, meaning) in enumerate(choice.meanings.items()):
        is_text = isinstance(spelling, str)
        table.keys[index] = int.from_bytes(b"\1" + spelling.encode(), "big") if is_text else spelling
        table.meanings[index] = meaning
    return table


cdef inline int meaning_of(const Argument* spelling, const Spellings* table) noexcept nogil:
    """-1 unless it is spelled exactly as in the table."""
    cdef uint64_t key = 1
    cdef size_t index
    if is_below(spelling, 256):
        key = spelling.bits
    elif spelling.kind == TEXT and spelling.item_size == 1 and 0 < spelling.count <= LONGEST_SPELLING:
        for index in range(spelling.count):
            key = key << 8 | <uint8_t>spelling.address[index]
    else:
        return -1
    for index in range(<size_t>table.count):
        if table.keys[index] == key:
            return table.meanings[index]
    return -1


cdef inline CallStatus end(const Call* call, GilState* gil_state, Outcome outcome) noexcept nogil:
    restore(gil_state)
    return DONE if outcome == OK else report(call, outcome)


cdef inline bint is_started(const Call* call) noexcept nogil:
    """An orphan sends the main thread into Python, rather than into a wait that may never end."""
    return call.version == CALL_VERSION and current is not None and orphan is None


cdef inline bint is_running(const Call* call) noexcept nogil:
    return is_started(call) and not load_relaxed(&latest.engine.failure)


cdef inline PyObject* resource_of(const Argument* handle, PyTypeObject* kind) noexcept nogil:
    if handle.kind != OBJECT or not is_instance(<PyObject*>handle.address, kind):
        return NULL
    cdef PyObject* resource = <PyObject*>(<Handle><PyObject*>handle.address)._resource
    return NULL if resource == <PyObject*>None else resource


cdef inline PyObject* team_of_context(const Argument* ctx) noexcept nogil:
    if ctx.kind == NONE:
        return <PyObject*>latest.everyone
    cdef PyObject* context = resource_of(ctx, <PyTypeObject*>ContextHandle)
    if context == NULL or not is_live(<Context>context):
        return NULL
    if (<Context>context).team_info is None:
        return <PyObject*>latest.everyone
    return <PyObject*>(<Context>context).team_info


cdef inline PyObject* collectives_of(const Argument* team) noexcept nogil:
    cdef PyObject* team_info = <PyObject*>EVERYONE
    if team.kind != NONE:
        team_info = resource_of(team, <PyTypeObject*>TeamHandle)
    if team_info == <PyObject*>EVERYONE:
        team_info = <PyObject*>latest.everyone
    elif team_info == <PyObject*>NEIGHBOURS:
        team_info = <PyObject*>latest.neighbours
    if team_info == NULL:
        return NULL
    cdef PyObject* group = <PyObject*>(<TeamInfo>team_info).collectives  # Once: `destroy` may be clearing it.
    return NULL if group == <PyObject*>None else group


cdef inline int peer_of(const Call* call) noexcept nogil:
    """The world's number for the call's PE, or -1."""
    if not is_running(call):
        return -1
    if call.ctx.kind == NONE:
        return <int>call.pe.bits if is_below(&call.pe, latest.n_pes) else -1
    cdef PyObject* team_info = team_of_context(&call.ctx)
    if team_info == NULL or not is_below(&call.pe, (<TeamInfo>team_info).size):
        return -1
    return (<TeamInfo>team_info).pes[call.pe.bits]


cdef inline const Place* place_of_signal(const Argument* signal) noexcept nogil:
    cdef PyObject* words = <PyObject*>signal.address
    if signal.kind != OBJECT or words.ob_type != <PyTypeObject*>Signal:
        return NULL
    if (<Words>words).block is None or not (<Words>words).block.is_live:
        return NULL
    return &(<Words>words).block.place


cdef inline bint is_a_copy(int pe, size_t size) noexcept nogil:
    return latest.routes[pe].copies and size <= LONG_COPY


cdef CallStatus my_pe(const Call* call) noexcept nogil:
    if not is_started(call):
        return in_python(call)
    store_bits(call.result.address, latest.my_pe, call.result.item_size)
    return DONE


cdef CallStatus n_pes(const Call* call) noexcept nogil:
    if not is_started(call):
        return in_python(call)
    store_bits(call.result.address, latest.n_pes, call.result.item_size)
    return DONE


cdef CallStatus put(const Call* call) noexcept nogil:
    cdef Place place
    cdef size_t total = 0
    cdef int pe = peer_of(call)
    if not (
        pe >= 0
        and is_symmetric(&call.target, True, &place)
        and is_local(&call.source, False)
        and find_bytes(call, &total)
    ):
        return in_python(call)
    if total == 0:
        return DONE
    cdef GilState gil_state = begin(is_a_copy(pe, total))
    return end(
        call, &gil_state, operations.put(latest, &gil_state.caller, pe, &place, call.source.address, total)
    )


cdef inline CallStatus fetch(
    const Call* call, int pe, char* into, const Place* place, size_t size
) noexcept nogil:
    if size == 0:
        return DONE
    cdef GilState gil_state = begin(is_a_copy(pe, size) and not latest.lacks_helper)
    return end(call, &gil_state, operations.get(latest, &gil_state.caller, pe, into, place, size))


cdef CallStatus get(const Call* call) noexcept nogil:
    cdef Place place
    cdef size_t total = 0
    cdef int pe = peer_of(call)
    if not (
        pe >= 0
        and is_local(&call.target, True)
        and is_symmetric(&call.source, False, &place)
        and find_bytes(call, &total)
    ):
        return in_python(call)
    return fetch(call, pe, call.target.address, &place, total)


cdef Outcome put_a_copy(
    Caller* caller, int pe, const Place* place, const char* item, size_t size
) noexcept nogil:
    """An interrupted send goes on reading, so not from the stack."""
    cdef char* copy = <char*>malloc(size)
    if copy == NULL:
        return NO_MEMORY
    memcpy(copy, item, size)
    cdef Outcome outcome = operations.put(latest, caller, pe, place, copy, size)
    if outcome == OK or not load_relaxed(&latest.engine.given_up):
        free(copy)
    return outcome


cdef CallStatus p(const Call* call) noexcept nogil:
    cdef Place place
    cdef uint64_t bits
    cdef const char* item = <char*>&bits
    cdef int pe = peer_of(call)
    if not (pe >= 0 and is_symmetric(&call.target, True, &place) and call.target.count == 1):
        return in_python(call)
    cdef size_t size = call.target.item_size
    if call.value.kind == ITEM and are_alike(&call.value, &call.target) and size:
        item = call.value.address
    elif find_bits(&call.value, &call.target, &bits):
        store_bits(<char*>&bits, bits, size)
    else:
        return in_python(call)
    cdef GilState gil_state = begin(is_a_copy(pe, size))
    if latest.routes[pe].copies:
        return end(call, &gil_state, operations.put(latest, &gil_state.caller, pe, &place, item, size))
    return end(call, &gil_state, put_a_copy(&gil_state.caller, pe, &place, item, size))


cdef CallStatus g(const Call* call) noexcept nogil:
    cdef Place place
    cdef int pe = peer_of(call)
    # A reply that fits one frame cannot be left half done, to go on writing to the caller's stack.
    if not (
        pe >= 0
        and is_symmetric(&call.source, False, &place)
        and call.source.count == 1
        and are_alike(&call.source, &call.result)
        and call.source.item_size <= min(latest.engine.limits.eager, <uint64_t>LEAST_FRAGMENT)
    ):
        return in_python(call)
    return fetch(call, pe, call.result.address, &place, call.source.item_size)


cdef CallStatus fence(const Call* call) noexcept nogil:
    if not is_running(call) or team_of_context(&call.ctx) == NULL:
        return in_python(call)
    cdef GilState gil_state = begin(not latest.mixes_paths)
    return end(call, &gil_state, operations.fence(latest, &gil_state.caller))


cdef CallStatus quiet(const Call* call) noexcept nogil:
    if not is_running(call) or team_of_context(&call.ctx) == NULL:
        return in_python(call)
    if operations.is_quiet(latest):
        return DONE
    cdef GilState gil_state = begin(False)
    return end(call, &gil_state, operations.quiet(latest, &gil_state.caller))


cdef CallStatus atomic(const Call* call, int amo) noexcept nogil:
    cdef Place place
    cdef uint64_t operand = 1, comparand = 0, old = 0
    cdef int pe = peer_of(call)
    if pe >= 0 and amo < 0:
        amo = meaning_of(&call.op, &ATOMIC_OPS)
    cdef const Argument* word = &call.source if amo == FETCH else &call.target
    cdef Elements accepted = INTEGERS_OR_FLOATS if amo == FETCH or amo == SWAP else INTEGERS
    if not (
        pe >= 0
        and amo >= 0
        and is_word(word, amo != FETCH, accepted, &place)
        and (amo == FETCH or amo == INCREMENT or find_bits(&call.value, word, &operand))
        and (amo != COMPARE_SWAP or find_bits(&call.cond, word, &comparand))
        and (
            call.fetch.kind == ABSENT
            or (is_local(&call.fetch, True) and call.fetch.count == 1 and are_alike(&call.fetch, word))
        )
    ):
        return in_python(call)
    cdef const Argument* into = &call.result if call.fetch.kind == ABSENT else &call.fetch
    cdef bint fetches = into.kind != ABSENT
    cdef bint polls = fetches and operations.polls_before(latest, pe, <Amo>amo)
    cdef GilState gil_state = begin(latest.routes[pe].applies and not polls)
    cdef Outcome outcome = operations.atomic(
        latest, &gil_state.caller, pe, ADD if amo == INCREMENT else <Amo>amo, &place, word.item_size, operand,
        comparand, &old if fetches else NULL
    )
    if fetches and outcome == OK:
        store_bits(into.address, old, word.item_size)
    return end(call, &gil_state, outcome)


cdef CallStatus put_signal(const Call* call) noexcept nogil:
    cdef Place place
    cdef size_t total = 0
    cdef uint64_t value = 0
    cdef int pe = peer_of(call)
    if pe < 0:
        return in_python(call)
    cdef const Place* signal = place_of_signal(&call.signal)
    cdef int amo = meaning_of(&call.op, &SIGNAL_OPS)
    if not (
        signal != NULL
        and amo >= 0
        and is_symmetric(&call.target, True, &place)
        and is_local(&call.source, False)
        and find_bytes(call, &total)
        and find_integer(&call.value, False, sizeof(value), &value)
    ):
        return in_python(call)
    cdef GilState gil_state = begin(is_a_copy(pe, total) and latest.routes[pe].applies)
    cdef Outcome outcome = operations.put_signal(
        latest, &gil_state.caller, pe, &place, call.source.address, total, signal, <Amo>amo, value
    )
    return end(call, &gil_state, outcome)


cdef CallStatus update_signal(const Call* call, int amo) noexcept nogil:
    cdef uint64_t value = 0
    cdef int pe = peer_of(call)
    cdef const Place* signal = place_of_signal(&call.signal) if pe >= 0 else NULL
    if signal == NULL or not find_integer(&call.value, False, sizeof(value), &value):
        return in_python(call)
    cdef GilState gil_state = begin(latest.routes[pe].applies)
    cdef Outcome outcome = operations.atomic(
        latest, &gil_state.caller, pe, <Amo>amo, signal, sizeof(value), value, 0, NULL
    )
    return end(call, &gil_state, outcome)


cdef inline CallStatus return_signal(const Call* call, CallStatus status, uint64_t seen) noexcept nogil:
    if <int64_t>seen < 0 and status == DONE and call.result.number == cnp.NPY_INT64:
        return refuse_as_signed(call, seen)
    store_bits(call.result.address, seen, sizeof(seen))
    return status


cdef CallStatus signal_fetch(const Call* call) noexcept nogil:
    cdef const Place* signal = place_of_signal(&call.signal) if is_running(call) else NULL
    if signal == NULL:
        return in_python(call)
    cdef GilState gil_state = begin(latest.engine.remote == NULL)
    cdef uint64_t seen = 0
    cdef Outcome outcome = operations.fetch_own(latest, &gil_state.caller, signal, &seen)
    return return_signal(call, end(call, &gil_state, outcome), seen)


cdef inline CallStatus compare_word(const Call* call, Comparison* comparison, bint waits) noexcept nogil:
    if matches(comparison, 0):
        comparison.found = 1
        return DONE
    cdef GilState gil_state = begin(False)
    return end(call, &gil_state, observe(latest, &gil_state.caller, comparison, ALL, waits))


cdef CallStatus signal_wait_until(const Call* call) noexcept nogil:
    cdef Comparison comparison
    cdef const Place* signal = place_of_signal(&call.signal) if is_running(call) else NULL
    cdef int accepted = meaning_of(&call.op, &COMPARISONS) if signal != NULL else -1
    if accepted < 0 or not find_integer(&call.value, False, sizeof(uint64_t), &comparison.value):
        return in_python(call)
    set_comparison(&comparison, signal.address, 1, sizeof(uint64_t), Element.UINT64, accepted)
    cdef CallStatus status = compare_word(call, &comparison, True)
    return return_signal(call, status, comparison.seen)


cdef inline CallStatus compare_ivar(const Call* call, bint waits) noexcept nogil:
    cdef Place place
    cdef Comparison comparison
    cdef int accepted = meaning_of(&call.op, &COMPARISONS) if is_running(call) else -1
    if not (
        accepted >= 0
        and is_word(&call.target, False, INTEGERS_OR_SHORTS, &place)
        and find_bits(&call.value, &call.target, &comparison.value)
    ):
        return in_python(call)
    set_comparison(
        &comparison, place.address, 1, call.target.item_size, element_numbered(call.target.number), accepted
    )
    cdef CallStatus status = compare_word(call, &comparison, waits)
    if not waits:
        store_bits(call.result.address, comparison.found, call.result.item_size)
    return status


cdef CallStatus wait_until(const Call* call) noexcept nogil:
    return compare_ivar(call, True)


cdef CallStatus test(const Call* call) noexcept nogil:
    return compare_ivar(call, False)


cdef inline CallStatus meet(const Call* call, bint completes) noexcept nogil:
    cdef PyObject* group = collectives_of(&call.ctx) if is_running(call) else NULL
    if group == NULL:
        return in_python(call)
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = operations.quiet(latest, &gil_state.caller) if completes else OK
    if outcome == OK:
        outcome = coll.barrier(<coll.Collectives>group, &gil_state.caller)
    return end(call, &gil_state, outcome)


cdef CallStatus run_barrier(const Call* call) noexcept nogil:
    return meet(call, True)


cdef CallStatus run_sync(const Call* call) noexcept nogil:
    return meet(call, False)


cdef inline PyObject* group_of(const Call* call, size_t* total) noexcept nogil:
    """The team's collectives, if the call's arrays are in order too."""
    cdef Place place
    if (
        is_running(call)
        and is_symmetric(&call.target, True, &place)
        and is_symmetric(&call.source, False, &place)
        and find_bytes(call, total)
    ):
        return collectives_of(&call.ctx)
    return NULL


cdef CallStatus run_broadcast(const Call* call) noexcept nogil:
    cdef size_t total = 0
    cdef PyObject* group = group_of(call, &total)
    if group == NULL or not is_below(&call.pe, (<coll.Collectives>group).size):
        return in_python(call)
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = coll.broadcast(
        <coll.Collectives>group, &gil_state.caller, call.source.address, call.target.address, total,
        call.pe.bits
    )
    return end(call, &gil_state, outcome)


cdef CallStatus run_reduce(const Call* call) noexcept nogil:
    cdef size_t total = 0
    cdef PyObject* group = group_of(call, &total)
    cdef int op = meaning_of(&call.op, &OPERATORS) if group != NULL else -1
    if op < 0:
        return in_python(call)
    cdef const Reduction* reduction = &reductions[<int>element_numbered(call.target.number)][op]
    cdef char* target = call.target.address
    cdef char* source = call.source.address
    if not (
        reduction.combine != NULL
        and is_aligned(target, reduction.item_size)
        and is_aligned(source, reduction.item_size)
        and (target == source or not overlap(target, total, source, total))
    ):
        return in_python(call)
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = coll.allreduce(
        <coll.Collectives>group, &gil_state.caller, source, target, total, reduction
    )
    return end(call, &gil_state, outcome)


cdef inline CallStatus keeping_team(Collective run, const Call* call) noexcept nogil:
    fetch_add(&compiled_collectives, 1)
    cdef CallStatus status = run(call)
    fetch_add(&compiled_collectives, <uint32_t>-1)
    return status


cdef CallStatus barrier(const Call* call) noexcept nogil:
    return keeping_team(run_barrier, call)


cdef CallStatus sync(const Call* call) noexcept nogil:
    return keeping_team(run_sync, call)


cdef CallStatus broadcast(const Call* call) noexcept nogil:
    return keeping_team(run_broadcast, call)


cdef CallStatus reduce(const Call* call) noexcept nogil:
    return keeping_team(run_reduce, call)


# What `numba_calls` has to know.
CONSTANTS = {
    "CALL_VERSION": CALL_VERSION,
    **{"FETCH": FETCH, "SWAP": SWAP, "ADD": ADD, "AND": AND, "OR": OR, "XOR": XOR},
    **{"COMPARE_SWAP": COMPARE_SWAP, "INCREMENT": INCREMENT},
}
