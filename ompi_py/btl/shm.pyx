"""btl shm: frames through the node's shared memory.

A short payload travels in the ring, a longer one in the sender's cells. A peer that can get no cell, because
slow receivers hold them all, is served through its ring alone, so nobody starves.
"""

from libc.errno cimport EACCES, EFAULT, ENOSYS, EPERM, ESRCH, errno
from libc.stdint cimport uint16_t, uintptr_t
from libc.stdlib cimport calloc, free
from posix.uio cimport iovec
from posix.unistd cimport getpid

from ompi_py.btl.btl cimport MOST_PULLED_RUNS, NEEDS_ANSWER, PULLED, PULL_FAILED, PULL_REFUSED, Pulled
from ompi_py.channel.cells cimport borrow, claim_next_room, leave_unused, open_cells, open_loan
from ompi_py.channel.doorbell cimport PolledRing, aim, any_news, forget_quiet_rings, ring_doorbell
from ompi_py.channel.doorbell cimport ring_has_news, start_polling
from ompi_py.channel.layout cimport CELL_SIZE, IN_CELL, MOST_INLINE_PAYLOAD, Frame, Mailbox, Packet, Ring
from ompi_py.channel.node cimport cells_offset, mailbox_of, ring_between
from ompi_py.channel.queue cimport claim_ahead, consume, has_room, packet_at, peek, publish
from ompi_py.channel.segment cimport reserve_pages
from ompi_py.channel.vc cimport SINGLE_COPY_REFUSED, SINGLE_COPY_UNTRIED, SINGLE_COPY_WORKS, VC, SharedPath
from ompi_py.channel.waiting cimport nudge_helper, wake
from ompi_py.kernels.strided cimport Spread, without_gaps
from ompi_py.system.atomics cimport exchange, exchange64, full_fence, load_relaxed, load_relaxed64, lowest_bit
from ompi_py.system.linux cimport process_vm_readv, process_vm_writev


cdef enum:
    PREFER_INLINE = 224  # Four lines. Longer payloads would leave the ring too few packets.
    # The receiver copies one fragment out while the sender copies the next one in.
    FRAGMENT = CELL_SIZE // 2
    LONGEST_CLAIMED = 4096 + 64  # Claiming room for a longer payload costs as much as it saves.
    PACKETS_PER_TURN = 64  # From one ring, so that one sender cannot hold up the rest.
    PACKETS_PER_SWEEP = 512


cdef bint wire(Btl* btl, VC* vc) noexcept nogil:
    cdef Node* node = (<Shm*>btl).node
    cdef uint32_t peer = node.node_ranks[vc.rank]
    cdef Ring* outgoing = ring_between(node, node.rank, peer)
    cdef SharedPath* path = <SharedPath*>calloc(1, sizeof(SharedPath))
    # Each ring is reserved by its sender. The receiver stays away from it until the doorbell has rung.
    if path == NULL or reserve_pages(<char*>outgoing, sizeof(Ring)) != 0:
        free(path)
        return False
    path.writer.cursor.ring = outgoing
    path.reader.ring = ring_between(node, peer, node.rank)
    path.mailbox = mailbox_of(node, peer)
    path.peer_cells = node.base + cells_offset(node, peer)
    path.node_rank = peer
    open_loan(&path.loan, &path.writer)
    vc.shared = path
    return True


cdef inline char* find_room(Shm* shm, SharedPath* path, size_t* size) noexcept nogil:
    cdef char* room
    cdef size_t granted = size[0]
    if granted > PREFER_INLINE:
        if not has_room(&path.writer, 0):
            return NULL
        granted = min(granted, <size_t>FRAGMENT)
        room = borrow(&shm.cells, &path.loan, granted)
        if room != NULL:
            size[0] = granted
            return room
        if path.loan.count:
            return NULL  # This peer will give cells back.
        granted = min(granted, <size_t>MOST_INLINE_PAYLOAD)
    if not has_room(&path.writer, granted):
        return NULL
    size[0] = granted
    return packet_at(&path.writer.cursor).payload


cdef char* reserve(Btl* btl, VC* vc, size_t* size) noexcept nogil:
    cdef SharedPath* path = vc.shared
    cdef char* room = find_room(<Shm*>btl, path, size)
    if room != NULL:
        return room
    if load_relaxed(&path.writer.cursor.ring.wants_room):
        nudge_helper(path.mailbox)  # The wish may be older than the frames that now fill the ring.
        return NULL
    exchange(&path.writer.cursor.ring.wants_room, 1)
    full_fence()  # Pairs with the one in `drain`: either it sees our wish, or we see the room it made.
    nudge_helper(path.mailbox)
    return find_room(<Shm*>btl, path, size)


cdef inline void tell(Shm* shm, SharedPath* path, uint32_t flags) noexcept nogil:
    """Follows a full fence, which pairs with those of a receiver that stops watching or goes to sleep."""
    if not load_relaxed(&path.writer.cursor.ring.polled):
        ring_doorbell(path.mailbox, shm.node.rank)
    wake(&path.mailbox.sleepers)
    if flags & NEEDS_ANSWER:
        nudge_helper(path.mailbox)


cdef void end_batch(Btl* btl) noexcept nogil:
    """A fence waits for each line to be won back from its reader. With one for all, those waits overlap."""
    cdef Shm* shm = <Shm*>btl
    cdef uint32_t index
    if shm.untold_count:
        full_fence()
    for index in range(shm.untold_count):
        tell(shm, shm.untold[index], shm.untold_flags)
    shm.untold_count = shm.untold_flags = 0


cdef inline void tell_later(Shm* shm, SharedPath* path, uint32_t flags) noexcept nogil:
    if shm.untold_count == 0 or shm.untold[shm.untold_count - 1] != path:
        if shm.untold_count == MOST_UNTOLD:
            end_batch(&shm.btl)
        shm.untold[shm.untold_count] = path
        shm.untold_count += 1
    shm.untold_flags |= flags


cdef void commit(Btl* btl, VC* vc, const Frame* frame, char* payload, size_t size) noexcept nogil:
    cdef Shm* shm = <Shm*>btl
    cdef SharedPath* path = vc.shared
    cdef Packet* packet = packet_at(&path.writer.cursor)
    cdef bint in_cell = payload != packet.payload
    if in_cell:
        (<uint32_t*>packet.payload)[0] = payload - shm.cells.memory
    cdef uint16_t shape = size | IN_CELL if in_cell else size
    packet.shape = shape
    packet.inverted_shape = ~shape
    packet.frame = frame[0]
    publish(&path.writer, 0 if in_cell else size)
    claim_ahead(&path.writer)
    if btl.sink.is_batching:
        tell_later(shm, path, frame.flags)
    else:
        full_fence()
        tell(shm, path, frame.flags)
        if in_cell and size <= LONGEST_CLAIMED:
            claim_next_room(&shm.cells, &path.loan, size)


cdef void withdraw(Btl* btl, VC* vc, char* payload, size_t size) noexcept nogil:
    if payload != packet_at(&vc.shared.writer.cursor).payload:
        leave_unused(&vc.shared.loan)


cdef inline bint deliver(Shm* shm, VC* vc, Packet* packet) noexcept nogil:
    cdef Sink* sink = shm.btl.sink
    cdef const char* payload = packet.payload
    cdef size_t offset, shape = packet.shape, size = shape & ~IN_CELL
    cdef bint is_taken
    if shape + packet.inverted_shape != 0xFFFF or <size_t>MOST_INLINE_PAYLOAD < shape < <size_t>IN_CELL:
        return sink.reject(sink, vc)
    if shape & IN_CELL:
        offset = (<const uint32_t*>payload)[0]
        payload = vc.shared.peer_cells + offset
        if offset + size > <size_t>shm.node.cells_per_rank * CELL_SIZE:
            payload = NULL
    is_taken = sink.deliver(sink, vc, &packet.frame, payload, size) if payload else sink.reject(sink, NULL)
    if is_taken:
        consume(&vc.shared.reader, 0 if shape & IN_CELL else size)
    return is_taken


cdef inline int drain(Shm* shm, VC* vc) noexcept nogil:
    cdef Sink* sink = shm.btl.sink
    cdef SharedPath* path = vc.shared
    cdef Packet* packet = peek(&path.reader)
    cdef int delivered = 0
    while packet != NULL and deliver(shm, vc, packet):
        delivered += 1
        packet = peek(&path.reader) if delivered < PACKETS_PER_TURN and not sink.satisfied else NULL
    full_fence()
    if delivered and load_relaxed(&path.reader.ring.wants_room):
        exchange(&path.reader.ring.wants_room, 0)
        full_fence()
        wake(&path.mailbox.sleepers)
        nudge_helper(path.mailbox)
    return delivered


cdef int answer_doorbell(Shm* shm) noexcept nogil:
    cdef Mailbox* mailbox = shm.poll_list.mailbox
    cdef uint64_t senders, words = exchange64(&mailbox.doorbell_summary, 0)
    cdef uint32_t word, sender
    cdef VC* vc
    cdef int delivered = 0
    while words:
        word = lowest_bit(words)
        words &= words - 1
        senders = exchange64(&mailbox.doorbell[word], 0)
        while senders:
            sender = 64 * word + lowest_bit(senders)
            senders &= senders - 1
            vc = shm.btl.sink.connection(shm.btl.sink, shm.node.world_ranks[sender])
            if vc != NULL and start_polling(&shm.poll_list, vc):
                continue
            if vc != NULL:
                delivered += drain(shm, vc)
            if vc == NULL or peek(&vc.shared.reader) != NULL:
                ring_doorbell(mailbox, sender)
    return delivered


cdef bint has_news(Btl* btl) noexcept nogil:
    return any_news(&(<Shm*>btl).poll_list)


cdef int poll(Btl* btl) noexcept nogil:
    cdef Shm* shm = <Shm*>btl
    cdef PolledRing* polled_ring
    cdef uint32_t index
    cdef int delivered = 0
    if load_relaxed64(&shm.poll_list.mailbox.doorbell_summary):
        delivered = answer_doorbell(shm)
    for index in range(shm.poll_list.count):
        polled_ring = &shm.poll_list.rings[index]
        if ring_has_news(polled_ring):
            delivered += drain(shm, polled_ring.vc)
            polled_ring.was_used = True
            aim(polled_ring, polled_ring.vc)
    shm.packets_since_sweep += delivered
    if shm.packets_since_sweep >= PACKETS_PER_SWEEP:
        shm.packets_since_sweep = 0
        forget_quiet_rings(&shm.poll_list)
    return delivered


cdef inline size_t list_runs(iovec* runs, const Spread* spread, uint64_t start, size_t size) noexcept nogil:
    cdef uint64_t skipped = start % spread.run, address = spread.address + start // spread.run * spread.stride
    cdef size_t count = 0
    while size:
        runs[count] = iovec(<void*><uintptr_t>(address + skipped), min(size, spread.run - skipped))
        size, address, skipped, count = size - runs[count].iov_len, address + spread.stride, 0, count + 1
    return count


cdef Pulled read_peer(
    Mailbox* peer, const Spread* target, const Spread* source, uint64_t start, size_t size
) noexcept nogil:
    cdef iovec local[MOST_PULLED_RUNS + 1]  # The first and the last may be cut.
    cdef iovec remote[MOST_PULLED_RUNS + 1]
    cdef ssize_t count = process_vm_readv(
        peer.pid, local, list_runs(local, target, start, size),
        remote, list_runs(remote, source, start, size), 0
    )
    if count == <ssize_t>size:
        return PULLED
    return PULL_REFUSED if count < 0 and errno in (EPERM, EACCES, ENOSYS, ESRCH) else PULL_FAILED


cdef Pulled identify(SharedPath* path, bint afresh) noexcept nogil:
    """Across PID namespaces, or once the peer has gone, its number names some other process, or none."""
    cdef uint64_t cookie = 0
    cdef Spread target, source
    cdef Pulled result
    if path.single_copy == SINGLE_COPY_UNTRIED or (afresh and path.single_copy == SINGLE_COPY_WORKS):
        target, source = without_gaps(<uintptr_t>&cookie), without_gaps(path.mailbox.cookie_address)
        result = read_peer(path.mailbox, &target, &source, 0, sizeof(cookie))
        if result == PULL_FAILED and errno != EFAULT:
            return result
        path.single_copy = SINGLE_COPY_WORKS if cookie == path.mailbox.cookie else SINGLE_COPY_REFUSED
    return PULLED if path.single_copy == SINGLE_COPY_WORKS else PULL_REFUSED


cdef Pulled pull(
    Btl* btl, VC* vc, const Spread* target, const Spread* source, uint64_t start, size_t size
) noexcept nogil:
    cdef Pulled result = identify(vc.shared, False)
    if result == PULLED:
        result = read_peer(vc.shared.mailbox, target, source, start, size)
    if result == PULL_REFUSED:
        vc.shared.single_copy = SINGLE_COPY_REFUSED
    return result


cdef bint push(Btl* btl, VC* vc, uint64_t target, const char* source, size_t size) noexcept nogil:
    cdef iovec local = iovec(<void*>source, size), remote = iovec(<void*><uintptr_t>target, size)
    if identify(vc.shared, True) != PULLED:
        return False
    return process_vm_writev(vc.shared.mailbox.pid, &local, 1, &remote, 1, 0) == <ssize_t>size


cdef Shm* open_shm(Sink* sink, Node* node, uint32_t cells_per_peer, uint64_t cookie) noexcept nogil:
    """`cookie` is random and not zero."""
    cdef Shm* shm = <Shm*>calloc(1, sizeof(Shm))
    cdef char* cells = node.base + cells_offset(node, node.rank)
    if shm == NULL or not open_cells(&shm.cells, cells, node.cells_per_rank, cells_per_peer):
        free(shm)
        return NULL
    cdef Mailbox* mailbox = mailbox_of(node, node.rank)
    mailbox.pid = getpid()
    mailbox.cookie = shm.cookie = cookie
    mailbox.cookie_address = <uintptr_t>&shm.cookie
    shm.node = node
    shm.poll_list.mailbox = mailbox
    shm.btl.sink = sink
    shm.btl.wire = wire
    shm.btl.reserve = reserve
    shm.btl.commit = commit
    shm.btl.withdraw = withdraw
    shm.btl.has_news = has_news
    shm.btl.poll = poll
    shm.btl.end_batch = end_batch
    shm.btl.pull = pull
    shm.btl.push = push
    return shm
