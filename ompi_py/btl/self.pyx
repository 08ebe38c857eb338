"""btl self: frames from a rank to itself.

They are queued, not delivered on the spot, so that the protocols never re-enter themselves. A long message
is one copy.
"""

from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc
from libc.string cimport memmove

from ompi_py.btl.btl cimport PULLED, Pulled
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC
from ompi_py.channel.waiting cimport wake
from ompi_py.kernels.strided cimport Spread
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.lists cimport ListItem, append, make_empty, unlink
from ompi_py.system.memory cimport allocate, deallocate


cdef enum:
    MOST_PAYLOAD = 64 << 10
    MOST_QUEUED_FRAGMENTS = 8  # Of a long message that cannot be pulled.


cdef struct Loopback:
    Btl btl
    Allocator* allocator
    Mailbox* mailbox
    VC* vc
    ListItem queue
    uint32_t queued


cdef struct Queued:
    ListItem list_item
    size_t size
    Frame frame
    # The payload follows.


cdef bint wire(Btl* btl, VC* vc) noexcept nogil:
    (<Loopback*>btl).vc = vc
    return True


cdef char* reserve(Btl* btl, VC* vc, size_t* size) noexcept nogil:
    if size[0] > MOST_PAYLOAD and (<Loopback*>btl).queued >= MOST_QUEUED_FRAGMENTS:
        return NULL
    size[0] = min(size[0], <size_t>MOST_PAYLOAD)
    cdef Queued* item = <Queued*>allocate((<Loopback*>btl).allocator, sizeof(Queued) + size[0])
    return <char*>(item + 1) if item != NULL else NULL


cdef void commit(Btl* btl, VC* vc, const Frame* frame, char* payload, size_t size) noexcept nogil:
    cdef Loopback* loopback = <Loopback*>btl
    cdef Queued* item = <Queued*>payload - 1
    item.size = size
    item.frame = frame[0]
    append(&loopback.queue, &item.list_item)
    store_relaxed(&loopback.queued, loopback.queued + 1)
    wake(&loopback.mailbox.sleepers)


cdef void withdraw(Btl* btl, VC* vc, char* payload, size_t size) noexcept nogil:
    deallocate((<Loopback*>btl).allocator, <Queued*>payload - 1, sizeof(Queued) + size)


cdef bint has_news(Btl* btl) noexcept nogil:
    return load_relaxed(&(<Loopback*>btl).queued) != 0


cdef int poll(Btl* btl) noexcept nogil:
    cdef Loopback* loopback = <Loopback*>btl
    cdef Queued* item
    cdef int delivered = 0
    while loopback.queued and (delivered == 0 or not btl.sink.satisfied):
        item = <Queued*>loopback.queue.next
        if not btl.sink.deliver(btl.sink, loopback.vc, &item.frame, <char*>(item + 1), item.size):
            break
        unlink(&item.list_item)
        deallocate(loopback.allocator, item, sizeof(Queued) + item.size)
        store_relaxed(&loopback.queued, loopback.queued - 1)
        delivered += 1
    return delivered


cdef Pulled pull(
    Btl* btl, VC* vc, const Spread* target, const Spread* source, uint64_t start, size_t size
) noexcept nogil:
    memmove(<char*><uintptr_t>(target.address + start), <char*><uintptr_t>(source.address + start), size)
    return PULLED


cdef Btl* open_self(Sink* sink, Allocator* allocator, Mailbox* mailbox) noexcept nogil:
    cdef Loopback* loopback = <Loopback*>calloc(1, sizeof(Loopback))
    if loopback == NULL:
        return NULL
    loopback.allocator = allocator
    loopback.mailbox = mailbox
    make_empty(&loopback.queue)
    loopback.btl.sink = sink
    loopback.btl.wire = wire
    loopback.btl.reserve = reserve
    loopback.btl.commit = commit
    loopback.btl.withdraw = withdraw
    loopback.btl.has_news = has_news
    loopback.btl.poll = poll
    loopback.btl.pull = pull
    return &loopback.btl
