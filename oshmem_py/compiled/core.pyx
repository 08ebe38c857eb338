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
from ompi_py.compiled.argument cimport ABSENT, ARRAY, DONE, HAS_SHAPE, ITEM, NONE, OBJECT, TEXT, Argument
from ompi_py.compiled.argument cimport is_below, is_instance
from ompi_py.compiled.failures cimport orphan
from ompi_py.compiled.gil cimport GilState, begin, restore
from ompi_py.kernels.copy cimport LONG_COPY
from ompi_py.kernels.elements cimport Element, Reduction, reductions
from ompi_py.system.atomics cimport fetch_add, load_relaxed, release_fence
from ompi_py.system.caller cimport NO_MEMORY, OK, Caller, Outcome
from oshmem_py.args.checks cimport INCREMENT, Choice, atomic_ops, comparisons, element_numbered, operators
from oshmem_py.args.checks cimport runs_in, signal_ops
from oshmem_py.args.handles cimport Context, ContextHandle, Handle, TeamHandle, Words, is_live
from oshmem_py.args.rules cimport INTEGERS, INTEGERS_OR_FLOATS, INTEGERS_OR_SHORTS, Elements, is_aligned
from oshmem_py.args.rules cimport share_an_order, word_violation
from oshmem_py.atomic.cpu cimport ADD, AND, COMPARE_SWAP, FETCH, OR, SWAP, XOR, Amo
from oshmem_py.compiled.call cimport CALL_VERSION, are_alike, find_bits, find_bytes, find_integer, is_local
from oshmem_py.compiled.call cimport is_symmetric, is_word
from oshmem_py.compiled.fallback cimport in_python, refuse_as_signed, report
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime cimport locks, world as operations
from oshmem_py.runtime.owners cimport keep_owner
from oshmem_py.runtime.wait_until cimport ALL, ANY, Comparison, matches, observe, set_comparison
from oshmem_py.runtime.world cimport TeamInfo, compiled_collectives, current, latest
from oshmem_py.spml.aggregation cimport is_in_burst, is_small
from oshmem_py.spml.am_protocol cimport store_bits
from oshmem_py.spml.shm cimport Neighbour, address_on
from ompi_py.kernels.strided cimport Runs, overlap, span

from oshmem_py.api import signals
from oshmem_py.api.locks import LockHandle as lock_type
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
cdef object LockHandle = lock_type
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


cdef inline bint find_words(const Argument* handle, object kind, Place* place) noexcept nogil:
    cdef PyObject* words = <PyObject*>handle.address
    if handle.kind != OBJECT or words.ob_type != <PyTypeObject*>kind:
        return False
    if (<Words>words).block is None or not (<Words>words).block.is_live:
        return False
    place[0] = (<Words>words).block.place
    return True


cdef inline bint find_signal(const Argument* signal, bint writable, Place* place) noexcept nogil:
    if signal.kind != ARRAY:
        return find_words(signal, Signal, place)
    return element_numbered(signal.number) == Element.UINT64 and is_word(signal, writable, INTEGERS, place)


cdef inline bint can_keep(const Call* call, const Argument* local) noexcept nogil:
    """Whether the array can be made to outlast a nonblocking call. Freeing a block begins with a quiet."""
    cdef Place place
    return call.owner.retain == NULL or call.owner.memory != NULL or is_symmetric(local, False, &place)


cdef inline CallStatus end_keeping(const Call* call, GilState* gil_state, Outcome outcome) noexcept nogil:
    if call.owner.memory != NULL:
        keep_owner(latest.am_state, &gil_state.caller, &call.owner)
    return end(call, gil_state, outcome)


cdef inline bint is_a_copy(int pe, size_t size) noexcept nogil:
    return latest.routes[pe].copies and size <= LONG_COPY


cdef CallStatus count_members(const Call* call, bint before_us) noexcept nogil:
    cdef PyObject* group = collectives_of(&call.ctx) if is_running(call) else NULL
    if group == NULL:
        return in_python(call)
    cdef int count = (<coll.Collectives>group).rank if before_us else (<coll.Collectives>group).size
    store_bits(call.result.address, count, call.result.item_size)
    return DONE


cdef CallStatus team_rank(const Call* call) noexcept nogil:
    return count_members(call, True)


cdef CallStatus team_size(const Call* call) noexcept nogil:
    return count_members(call, False)


cdef CallStatus my_pe(const Call* call) noexcept nogil:
    if not is_started(call):
        return in_python(call)
    if call.ctx.kind != NONE:
        return keeping_team(team_rank, call)
    store_bits(call.result.address, latest.my_pe, call.result.item_size)
    return DONE


cdef CallStatus n_pes(const Call* call) noexcept nogil:
    if not is_started(call):
        return in_python(call)
    if call.ctx.kind != NONE:
        return keeping_team(team_size, call)
    store_bits(call.result.address, latest.n_pes, call.result.item_size)
    return DONE


cdef inline CallStatus send(const Call* call, bint blocks) noexcept nogil:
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
    cdef const char* source = call.source.address
    if blocks or not is_deferred(call, pe, total):
        return end(call, &gil_state, operations.put(latest, &gil_state.caller, pe, &place, source, total))
    cdef Outcome outcome = operations.put_nbi(latest, &gil_state.caller, pe, &place, source, total)
    return end_keeping(call, &gil_state, outcome)


cdef inline bint is_deferred(const Call* call, int pe, size_t size) noexcept nogil:
    """Of a nonblocking put. A shorter one is copied, and never waits for its PE."""
    return not latest.routes[pe].copies and size > latest.engine.limits.eager and can_keep(call, &call.source)


cdef CallStatus put(const Call* call) noexcept nogil:
    return send(call, True)


cdef CallStatus put_nbi(const Call* call) noexcept nogil:
    return send(call, False)


cdef inline CallStatus fetch(
    const Call* call, int pe, char* into, const Place* place, size_t size
) noexcept nogil:
    if size == 0:
        return DONE
    cdef GilState gil_state = begin(is_a_copy(pe, size) and not latest.lacks_helper)
    return end(call, &gil_state, operations.get(latest, &gil_state.caller, pe, into, place, size))


cdef inline CallStatus receive(const Call* call, bint blocks) noexcept nogil:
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
    if blocks or latest.routes[pe].copies or total == 0 or not can_keep(call, &call.target):
        return fetch(call, pe, call.target.address, &place, total)
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = operations.get_nbi(
        latest, &gil_state.caller, pe, call.target.address, &place, total
    )
    return end_keeping(call, &gil_state, outcome)


cdef CallStatus get(const Call* call) noexcept nogil:
    return receive(call, True)


cdef CallStatus get_nbi(const Call* call) noexcept nogil:
    return receive(call, False)


cdef inline bint find_runs(const Call* call, int form, Runs* runs) noexcept nogil:
    """At least one, and with strides too short to overflow."""
    cdef uint64_t item_size = call.target.item_size
    cdef uint64_t longest = (<uint64_t>1 << 48) // max(item_size, <uint64_t>1)
    if not (is_below(&call.tst, longest) and is_below(&call.sst, longest)):
        return False
    if form & HAS_BLOCKS and not is_below(&call.value, longest):
        return False
    cdef size_t run = call.value.bits if form & HAS_BLOCKS else 1, tst = call.tst.bits, sst = call.sst.bits
    if not (0 < run <= min(tst, sst) and item_size):
        return False
    cdef size_t fitting = min(runs_in(call.target.count, run, tst), runs_in(call.source.count, run, sst))
    if call.size.kind != NONE and not is_below(&call.size, fitting + 1):
        return False
    runs.count = fitting if call.size.kind == NONE else call.size.bits
    runs.size, runs.target_stride, runs.source_stride = run * item_size, tst * item_size, sst * item_size
    return runs.count != 0


cdef inline bint overwrites_itself(
    const Call* call, int form, int pe, const Place* place, Runs runs
) noexcept nogil:
    cdef const Neighbour* neighbour = &latest.routes[pe].neighbour
    if neighbour.mailbox == NULL:
        return False
    cdef char* target = address_on(neighbour, place) if form & IS_PUT else call.target.address
    cdef char* source = call.source.address if form & IS_PUT else address_on(neighbour, place)
    return overlap(target, span(runs, runs.target_stride), source, span(runs, runs.source_stride))


cdef CallStatus strided(const Call* call, int form) noexcept nogil:
    cdef Place place
    cdef Runs runs
    cdef Outcome outcome
    cdef bint is_put = form & IS_PUT
    cdef int pe = peer_of(call)
    if not (
        pe >= 0
        and is_symmetric(&call.target if is_put else &call.source, is_put, &place)
        and is_local(&call.source if is_put else &call.target, not is_put)
        and are_alike(&call.target, &call.source)
        and share_an_order(call.target.flags, call.source.flags)
        and find_runs(call, form, &runs)
        and not overwrites_itself(call, form, pe, &place, runs)
    ):
        return in_python(call)
    cdef GilState gil_state = begin(False)
    if is_put:
        outcome = operations.put_runs(latest, &gil_state.caller, pe, &place, call.source.address, runs)
    else:
        outcome = operations.get_runs_nbi(latest, &gil_state.caller, pe, call.target.address, &place, runs)
        if outcome == OK:
            outcome = operations.await_gets(latest, &gil_state.caller, pe)
    return end(call, &gil_state, outcome)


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
    if latest.routes[pe].copies or is_small(latest.am_state, size):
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
    if not (latest.mixes_paths or is_in_burst(latest.am_state)):
        release_fence()  # All that is left of `operations.fence`.
        return DONE
    cdef GilState gil_state = begin(False)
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
    cdef Amo operation = ADD if amo == INCREMENT else <Amo>amo
    cdef Outcome outcome
    if call.fetch.kind != ABSENT and not latest.routes[pe].applies and can_keep(call, into):
        outcome = operations.atomic_nbi(
            latest, &gil_state.caller, pe, operation, &place, word.item_size, operand, comparand, into.address
        )
        return end_keeping(call, &gil_state, outcome)
    outcome = operations.atomic(
        latest, &gil_state.caller, pe, operation, &place, word.item_size, operand, comparand,
        &old if fetches else NULL
    )
    if fetches and outcome == OK:
        store_bits(into.address, old, word.item_size)
    return end(call, &gil_state, outcome)


cdef inline CallStatus send_and_signal(const Call* call, bint blocks) noexcept nogil:
    cdef Place place, signal
    cdef size_t total = 0
    cdef uint64_t value = 0
    cdef int pe = peer_of(call)
    if pe < 0:
        return in_python(call)
    cdef int amo = meaning_of(&call.op, &SIGNAL_OPS)
    if not (
        find_signal(&call.signal, True, &signal)
        and amo >= 0
        and is_symmetric(&call.target, True, &place)
        and is_local(&call.source, False)
        and find_bytes(call, &total)
        and find_integer(&call.value, False, sizeof(value), &value)
    ):
        return in_python(call)
    cdef GilState gil_state = begin(is_a_copy(pe, total) and latest.routes[pe].applies)
    cdef Outcome outcome
    if blocks or not is_deferred(call, pe, total):
        outcome = operations.put_signal(
            latest, &gil_state.caller, pe, &place, call.source.address, total, &signal, <Amo>amo, value
        )
        return end(call, &gil_state, outcome)
    outcome = operations.put_signal_nbi(
        latest, &gil_state.caller, pe, &place, call.source.address, total, &signal, <Amo>amo, value
    )
    return end_keeping(call, &gil_state, outcome)


cdef CallStatus put_signal(const Call* call) noexcept nogil:
    return send_and_signal(call, True)


cdef CallStatus put_signal_nbi(const Call* call) noexcept nogil:
    return send_and_signal(call, False)


cdef CallStatus update_signal(const Call* call, int amo) noexcept nogil:
    cdef uint64_t value = 0
    cdef int pe = peer_of(call)
    cdef Place signal
    if not (
        pe >= 0
        and find_signal(&call.signal, True, &signal)
        and find_integer(&call.value, False, sizeof(value), &value)
    ):
        return in_python(call)
    cdef GilState gil_state = begin(latest.routes[pe].applies)
    cdef Outcome outcome = operations.notify(
        latest, &gil_state.caller, pe, <Amo>amo, &signal, sizeof(value), value
    )
    return end(call, &gil_state, outcome)


cdef inline CallStatus return_signal(const Call* call, CallStatus status, uint64_t seen) noexcept nogil:
    if <int64_t>seen < 0 and status == DONE and call.result.number == cnp.NPY_INT64:
        return refuse_as_signed(call, seen)
    store_bits(call.result.address, seen, sizeof(seen))
    return status


cdef CallStatus signal_fetch(const Call* call) noexcept nogil:
    cdef Place signal
    if not (is_running(call) and find_signal(&call.signal, False, &signal)):
        return in_python(call)
    cdef GilState gil_state = begin(latest.engine.remote == NULL)
    cdef uint64_t seen = 0
    cdef Outcome outcome = operations.fetch_own(latest, &gil_state.caller, &signal, &seen)
    return return_signal(call, end(call, &gil_state, outcome), seen)


cdef inline CallStatus compare_word(const Call* call, Comparison* comparison, bint waits) noexcept nogil:
    if matches(comparison, 0) and not is_in_burst(latest.am_state):
        comparison.found = 1
        return DONE
    cdef GilState gil_state = begin(False)
    return end(call, &gil_state, observe(latest, &gil_state.caller, comparison, ALL, waits))


cdef CallStatus signal_wait_until(const Call* call) noexcept nogil:
    cdef Comparison comparison
    cdef Place signal
    cdef bint is_found = is_running(call) and find_signal(&call.signal, False, &signal)
    cdef int accepted = meaning_of(&call.op, &COMPARISONS) if is_found else -1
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
        &comparison, call.target.address, 1, call.target.item_size, element_numbered(call.target.number),
        accepted
    )
    cdef CallStatus status = compare_word(call, &comparison, waits)
    if not waits:
        store_bits(call.result.address, comparison.found, call.result.item_size)
    return status


cdef CallStatus wait_until(const Call* call) noexcept nogil:
    return compare_ivar(call, True)


cdef CallStatus test(const Call* call) noexcept nogil:
    return compare_ivar(call, False)


cdef inline bint is_row(const Argument* array, size_t least) noexcept nogil:
    """With an aligned entry for each of so many words."""
    if not is_local(array, False) or array.flags & HAS_SHAPE and array.axes > 1:
        return False
    return array.count >= least and is_aligned(array.address, array.item_size)


cdef CallStatus compare_many(const Call* call, int form) noexcept nogil:
    cdef Place place
    cdef Comparison comparison
    cdef const Argument* words = &call.target
    cdef const Argument* status = &call.cond
    cdef int accepted = meaning_of(&call.op, &COMPARISONS) if is_running(call) else -1
    if not (
        accepted >= 0
        and is_symmetric(words, False, &place)
        and not word_violation(
            element_numbered(words.number), INTEGERS_OR_SHORTS, words.address, words.item_size
        )
        and (status.kind == NONE or (is_row(status, words.count) and status.number == cnp.NPY_INT))
        and (
            is_row(&call.value, words.count) and are_alike(&call.value, words) if form & IS_VECTOR
            else find_bits(&call.value, words, &comparison.value)
        )
    ):
        return in_python(call)
    set_comparison(
        &comparison, words.address, words.count, words.item_size, element_numbered(words.number), accepted
    )
    comparison.values = call.value.address if form & IS_VECTOR else NULL
    comparison.status = <const int*>status.address if status.kind != NONE else NULL
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = observe(
        latest, &gil_state.caller, &comparison, ANY if form & WANTS_ANY else ALL, form & WAITS
    )
    if form & WANTS_ANY:
        store_bits(call.result.address, comparison.index if comparison.found else <size_t>-1, sizeof(int64_t))
    elif not form & WAITS:
        store_bits(call.result.address, comparison.found == comparison.count, call.result.item_size)
    return end(call, &gil_state, outcome)


cdef CallStatus take_lock(const Call* call, int form) noexcept nogil:
    """A misuse changes nothing, so Python can repeat it, and raise."""
    cdef Place place
    cdef locks.LockResult verdict
    if not (is_running(call) and find_words(&call.signal, LockHandle, &place)):
        return in_python(call)
    cdef GilState gil_state = begin(False)
    cdef CallStatus status = end(
        call, &gil_state, locks.acquire(latest, &gil_state.caller, &place, form & WAITS, &verdict)
    )
    if not form & WAITS:
        store_bits(call.result.address, verdict != locks.DONE, call.result.item_size)
    return in_python(call) if status == DONE and verdict == locks.MISUSED else status


cdef CallStatus clear_lock(const Call* call) noexcept nogil:
    cdef Place place
    cdef locks.LockResult verdict
    if not (is_running(call) and find_words(&call.signal, LockHandle, &place)):
        return in_python(call)
    cdef GilState gil_state = begin(False)
    cdef CallStatus status = end(call, &gil_state, locks.release(latest, &gil_state.caller, &place, &verdict))
    return in_python(call) if status == DONE and verdict == locks.MISUSED else status


cdef CallStatus through_python(const Call* call) noexcept nogil:
    return in_python(call)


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


cdef CallStatus run_fcollect(const Call* call) noexcept nogil:
    cdef size_t total = 0
    cdef PyObject* group = group_of(call, &total)
    if group == NULL or (call.size.kind == NONE and call.source.count > call.target.count):
        return in_python(call)
    if total * (<coll.Collectives>group).size > call.target.count * call.target.item_size:
        return in_python(call)
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = coll.allgather(
        <coll.Collectives>group, &gil_state.caller, call.source.address, call.target.address, total
    )
    return end(call, &gil_state, outcome)


cdef CallStatus run_allreduce(const Call* call) noexcept nogil:
    cdef PyObject* group = collectives_of(&call.ctx) if is_running(call) and call.value.kind == ITEM else NULL
    cdef int op = meaning_of(&call.op, &OPERATORS) if group != NULL else -1
    if op < 0 or not are_alike(&call.value, &call.result):
        return in_python(call)
    cdef const Reduction* reduction = &reductions[<int>element_numbered(call.value.number)][op]
    cdef size_t size = call.value.item_size
    cdef char* item = <char*>malloc(size) if reduction.combine != NULL else NULL  # As in `put_a_copy`.
    if item == NULL:
        return in_python(call)
    memcpy(item, call.value.address, size)
    cdef GilState gil_state = begin(False)
    cdef Outcome outcome = coll.allreduce(
        <coll.Collectives>group, &gil_state.caller, item, item, size, reduction
    )
    memcpy(call.result.address, item, size)
    if outcome == OK:
        free(item)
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


cdef CallStatus fcollect(const Call* call) noexcept nogil:
    return keeping_team(run_fcollect, call)


cdef CallStatus allreduce(const Call* call) noexcept nogil:
    return keeping_team(run_allreduce, call)


# What `numba_calls` has to know.
CONSTANTS = {
    "CALL_VERSION": CALL_VERSION,
    **{"FETCH": FETCH, "SWAP": SWAP, "ADD": ADD, "AND": AND, "OR": OR, "XOR": XOR},
    **{"COMPARE_SWAP": COMPARE_SWAP, "INCREMENT": INCREMENT},
    **{"IS_PUT": IS_PUT, "HAS_BLOCKS": HAS_BLOCKS, "WAITS": WAITS},
    **{"WANTS_ANY": WANTS_ANY, "IS_VECTOR": IS_VECTOR},
}
