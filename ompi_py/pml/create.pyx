"""Putting an engine together from its parameters and transports, and reading its counters.

An engine is never taken apart: its helper thread, and MPI's finalization, may outlive the interpreter.
"""

from cpython.ref cimport Py_INCREF
from libc.stdint cimport INT64_MAX, UINT64_MAX, int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from ompi_py.btl.btl cimport Btl, Sink
from ompi_py.btl.fault cimport BIT, BURST, DROP, DUPLICATE, STALE, inject_faults
from ompi_py.btl.mpi cimport open_mpi
from ompi_py.btl.self cimport open_self
from ompi_py.btl.shm cimport Shm, open_shm
from ompi_py.channel.cells cimport count_lent
from ompi_py.channel.layout cimport LAYOUT_VERSION, MOST_NODE_RANKS, Mailbox
from ompi_py.channel.life_lock cimport open_life_lock
from ompi_py.channel.node cimport Node, cells_offset, mailbox_of
from ompi_py.channel.segment cimport Segment
from ompi_py.channel.vc cimport SEND_QUEUES, VC
from ompi_py.channel.waiting cimport backoff_for
from ompi_py.pml.backpressure cimport reset_room
from ompi_py.pml.csum.checker cimport check_frames
from ompi_py.pml.direct cimport direct_done
from ompi_py.pml.engine cimport ALWAYS, NEVER, WHERE_FASTER, Request, Unexpected, fail
from ompi_py.pml.matching cimport Key, open_queue
from ompi_py.pml.native_activity cimport time_idle_turns
from ompi_py.pml.ob1 cimport Transfer, exchange
from ompi_py.pml.progress cimport poll_once
from ompi_py.pml.receiving cimport deliver
from ompi_py.pml.sending cimport tell_state
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport FORKED, NO_MEMORY, OK, TRANSPORT_FAILED, Caller, Outcome, lock
from ompi_py.system.caller cimport python_caller, retake_gil, unlock
from ompi_py.system.libmpi cimport handle_of
from ompi_py.system.lists cimport make_empty
from ompi_py.system.memory cimport open_pool

import os

from ompi_py.system.headroom import find_cgroup

SEGMENT_LAYOUT = LAYOUT_VERSION
MOST_RANKS_PER_NODE = MOST_NODE_RANKS


cdef extern from "Python.h" nogil:
    int PyErr_CheckSignals()


cdef enum:
    PULL_PIECE = 256 << 10
    PRECONNECT_CONTEXT = 0


def segment_size(uint32_t ranks, uint32_t cells_per_rank) -> int:
    """The bytes of a node's segment. Most are never touched."""
    cdef Node node = Node(NULL, ranks, 0, cells_per_rank, NULL, NULL)
    return cells_offset(&node, ranks)


cdef Btl* transport_to(Engine* engine, int rank) noexcept nogil:
    if rank == engine.rank and engine.loopback != NULL:
        return engine.loopback
    return engine.shm if engine.shm != NULL and engine.node.node_ranks[rank] >= 0 else engine.remote


cdef VC* connect(Sink* sink, int rank) noexcept nogil:
    cdef Engine* engine = <Engine*>sink
    cdef int queue
    if not 0 <= rank < engine.size:
        fail(engine, TRANSPORT_FAILED)
        return NULL
    cdef VC* vc = engine.connections[rank]
    if vc != NULL:
        return vc
    cdef Btl* btl = transport_to(engine, rank)
    vc = <VC*>calloc(1, sizeof(VC))
    if vc != NULL:
        vc.rank = rank
        vc.transport = btl
        make_empty(&vc.stalled)
        for queue in range(<int>SEND_QUEUES):
            make_empty(&vc.pending[queue])
        if btl.wire(btl, vc):
            engine.connections[rank] = vc
            if engine.state_bits and rank != engine.rank:
                tell_state(engine, vc, engine.state_bits)
            return vc
    free(vc)
    store_relaxed(&engine.trouble, NO_MEMORY)
    return NULL


cdef void fail_transport(Sink* sink, int mpi_error) noexcept nogil:
    (<Engine*>sink).mpi_error = mpi_error
    fail(<Engine*>sink, TRANSPORT_FAILED if mpi_error > 0 else NO_MEMORY)


cdef bint reject(Sink* sink, VC* stuck) noexcept nogil:
    fail(<Engine*>sink, TRANSPORT_FAILED)
    return False


cdef int run_signal_handlers(void* wait) noexcept nogil:
    return PyErr_CheckSignals()


cdef void* checked(void* memory) except NULL:
    if memory == NULL:
        raise MemoryError("no memory for the messaging engine")
    return memory


cdef set_limits(Engine* engine, settings):
    engine.limits.eager = settings.number("pml_eager_limit")
    engine.limits.rts_payload = settings.number("pml_rndv_eager_limit")
    engine.limits.unexpected_inline = settings.number("pml_unexpected_limit")
    engine.limits.unexpected_total = settings.number("pml_unexpected_total")
    reset_room(engine)
    find_cgroup()
    engine.limits.pull_size = settings.number("pml_recv_pipeline_depth") * PULL_PIECE
    engine.limits.pull_failures = settings.number("pml_rdma_put_retries_limit")
    policies = {"auto": WHERE_FASTER, "always": ALWAYS, "never": NEVER}
    engine.limits.single_copy = policies[settings.word("btl_shm_single_copy")]
    engine.allocator.keeps_blocks = engine.scratch.keeps_blocks = settings.word("pml_allocator") == "bucket"
    first, cap, growth = (settings.number(f"pml_free_list_{name}") for name in ("num", "max", "inc"))
    cdef size_t unexpected_size = sizeof(Unexpected) + engine.limits.unexpected_inline
    if not (
        open_pool(&engine.requests, sizeof(Request), first, cap, growth)
        and open_pool(&engine.unexpected_items, unexpected_size, first, cap, growth)
    ):
        checked(NULL)


cdef set_node(Engine* engine, Segment segment, members, uint32_t cells_per_rank):
    cdef Node* node = &engine.node
    node.base = segment.base
    node.size = len(members)
    node.rank = members.index(engine.rank)
    node.cells_per_rank = cells_per_rank
    if cells_offset(node, node.size) > segment.size:
        raise ValueError("the node's segment is too small for its layout")
    node.world_ranks = <int32_t*>checked(calloc(node.size, sizeof(int32_t)))
    node.node_ranks = <int32_t*>checked(calloc(engine.size, sizeof(int32_t)))
    for rank in range(engine.size):
        node.node_ranks[rank] = -1
    for index, member in enumerate(members):
        node.world_ranks[index] = member
        node.node_ranks[member] = index
    segment.reserve(node.rank * sizeof(Mailbox), sizeof(Mailbox))
    engine.mailbox = mailbox_of(node, node.rank)
    engine.mailbox.cpu = <uint32_t>-1
    open_life_lock(engine.mailbox)


cdef set_faults(Engine* engine, settings):
    """btl self is no link: it cannot lose a frame, and programs count on its pace."""
    cdef Btl* btl
    cdef Btl* transports[2]
    transports[:] = [engine.remote, engine.shm]
    rate, chosen = settings.fraction("btl_fault_rate"), settings.word("btl_fault_kind").split(",")
    bits = {"bit": BIT, "burst": BURST, "stale": STALE, "drop": DROP, "duplicate": DUPLICATE}
    kinds = sum([1 << bits[kind] for kind in chosen])
    for index in range(2 if rate else 0):
        seed = settings.number("btl_fault_seed") << 32 | 2 * engine.rank + index
        btl = transports[index]
        if btl != NULL and not inject_faults(btl, rate, kinds, seed, &engine.faults):
            checked(NULL)


cdef class Pml:
    """One rank's engine. No peer may send to it before every rank has made its own.

    `wire` is a private duplicate of the world. `members` are the world ranks that share `segment`.
    `transports` names the btl components that some peer needs. Given each rank's `hosts`, it is pml csum.
    """

    def __cinit__(
        self, settings, wire, int tag_limit, Segment segment not None, members, uint32_t cells,
        transports, double ranks_per_cpu, list hosts
    ):
        cdef Engine* engine = <Engine*>checked(calloc(1, sizeof(Engine)))
        self.engine = engine
        self.segment = segment
        Py_INCREF(self)
        engine.rank = wire.Get_rank()
        engine.size = wire.Get_size()
        engine.wire = handle_of(wire)
        engine.backoff = backoff_for(ranks_per_cpu)
        engine.connections = <VC**>checked(calloc(engine.size, sizeof(VC*)))
        engine.has_failed = <uint32_t*>checked(calloc(engine.size, sizeof(uint32_t)))
        engine.sink.connection = connect
        engine.sink.deliver = deliver
        engine.sink.direct_done = direct_done
        engine.sink.fail = fail_transport
        engine.sink.reject = reject
        engine.check_long_wait = run_signal_handlers
        engine.first_look_ns = INT64_MAX
        engine.active_context = UINT64_MAX
        open_queue(&engine.posted)
        open_queue(&engine.unexpected)
        make_empty(&engine.taken)
        make_empty(&engine.stalled)
        make_empty(&engine.pulls)
        make_empty(&engine.tasks.ready)
        set_limits(engine, settings)
        set_node(engine, segment, members, cells)

        cdef uint64_t cookie = int.from_bytes(os.urandom(8), "little") | 1
        cdef uint32_t depth = settings.number("pml_send_pipeline_depth")
        if "self" in transports:
            engine.loopback = <Btl*>checked(open_self(&engine.sink, &engine.allocator, engine.mailbox))
        if "shm" in transports:
            engine.shm = <Btl*>checked(open_shm(&engine.sink, &engine.node, depth, cookie))
            (<Shm*>engine.shm).cells.grows_on_demand = engine.backoff.is_packed
        if "mpi" in transports:
            engine.remote = <Btl*>checked(
                open_mpi(&engine.sink, &engine.allocator, engine.wire, engine.rank, engine.size, tag_limit)
            )
        with nogil:
            time_idle_turns(engine.wire)
        set_faults(engine, settings)
        if hosts is not None:
            check_frames(engine, settings.number("pml_csum_retries"), hosts)
        self.hosts = hosts

    @property
    def damage(self) -> dict[str, int]:
        """Why a link has failed, under pml csum."""
        return dict(self.engine.checker.damage, retries=self.engine.checker.retries)

    def poll(self) -> None:
        """A turn for Python that waits on something else. A failure is left for the next call to raise."""
        cdef Caller caller = python_caller()
        poll_once(self.engine, &caller)
        retake_gil(&caller)

    def preconnect(self) -> int:
        """Collective. Trade an empty message with every rank, so MPI connects too. Gives the Outcome."""
        cdef Engine* engine = self.engine
        cdef Caller caller = python_caller()
        cdef Transfer outgoing, incoming
        cdef Outcome outcome = OK
        cdef int distance, source
        for distance in range(engine.size):
            source = (engine.rank + engine.size - distance) % engine.size
            outgoing = Transfer(
                Key(PRECONNECT_CONTEXT, engine.rank, 0), (engine.rank + distance) % engine.size, NULL, 0, 0
            )
            incoming = Transfer(Key(PRECONNECT_CONTEXT, source, 0), source, NULL, 0, 0)
            outcome = exchange(engine, &caller, &outgoing, &incoming, NULL)
            if outcome != OK:
                break
            lock(&engine.sink.lock, &caller)  # These are not the program's messages.
            engine.connections[outgoing.peer].traffic.messages_sent -= 1
            engine.connections[source].traffic.messages_received -= 1
            unlock(&engine.sink.lock)
        retake_gil(&caller)
        return outcome

    def traffic(self) -> dict[int, tuple[str, dict[str, int]]]:
        """For each wired peer, its transport and counters."""
        cdef Engine* engine = self.engine
        cdef VC vc
        peers = {}
        for rank in range(engine.size):
            if copy_connection(engine, rank, &vc):
                name = "mpi" if vc.transport == engine.remote else "shm" if vc.shared != NULL else "self"
                peers[rank] = name, vc.traffic
        return peers

    def counters(self) -> dict[str, int]:
        cdef Engine engine
        cdef Caller caller = python_caller()
        lock_to_read(self.engine, &caller)
        engine = self.engine[0]
        cdef uint64_t cells_touched = (<Shm*>engine.shm).cells.touched if engine.shm != NULL else 0
        cdef uint64_t most_lent = (<Shm*>engine.shm).cells.most_lent if engine.shm != NULL else 0
        cdef bint has_cells = engine.shm != NULL and engine.failure != FORKED
        cdef uint64_t lent = count_lent(&(<Shm*>engine.shm).cells) if has_cells else 0
        unlock(&self.engine.sink.lock)
        retake_gil(&caller)
        return dict(
            engine.counters,
            faults_injected=engine.faults.injected,
            request_pool_size=engine.requests.size,
            requests_in_use=engine.requests.in_use,
            unexpected_pool_size=engine.unexpected_items.size,
            unexpected_in_use=engine.unexpected_items.in_use,
            allocations=engine.allocator.allocations,
            allocations_reused=engine.allocator.reuses,
            scratch_allocations=engine.scratch.allocations,
            scratch_reused=engine.scratch.reuses,
            send_scratch_bytes=engine.send_scratch,
            cells_touched=cells_touched,
            cells_in_use=lent,
            most_cells_to_one_peer=most_lent,
        )


cdef inline void lock_to_read(Engine* engine, Caller* caller) noexcept nogil:
    if load_relaxed(&engine.failure) != FORKED:  # There the holder may be gone, and nothing changes.
        lock(&engine.sink.lock, caller)


cdef bint copy_connection(Engine* engine, int rank, VC* copy) noexcept:
    cdef Caller caller = python_caller()
    lock_to_read(engine, &caller)
    cdef VC* vc = engine.connections[rank]
    if vc != NULL:
        copy[0] = vc[0]
    unlock(&engine.sink.lock)
    retake_gil(&caller)
    return vc != NULL
