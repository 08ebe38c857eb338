"""Fault injection: a wrapper that damages frames as they are handed to a transport.

It takes the place of the transport's `commit`, so it lies below the checksums, and is not there at all unless
asked for. A fault that would change nothing is not counted.
"""

from libc.stdlib cimport calloc
from libc.string cimport memcmp, memcpy

from ompi_py.btl.btl cimport Reserve
from ompi_py.channel.layout cimport Frame
from ompi_py.channel.vc cimport VC


cdef enum:
    LONGEST_BURST = 64
    MOST_KEPT = 66 << 10  # More than any transport grants.


cdef struct Injector:
    Reserve reserve
    Commit commit
    uint64_t threshold  # A draw of 53 bits below this is a fault.
    uint32_t kinds  # A bit for each FaultKind.
    uint64_t state
    FaultCounts* counts
    # The frame before, which a stale buffer still holds.
    Frame old_frame
    size_t old_size
    char old_payload[MOST_KEPT]


cdef uint64_t draw(Injector* injector) noexcept nogil:
    """SplitMix64."""
    injector.state += 0x9E3779B97F4A7C15ULL
    cdef uint64_t mixed = injector.state
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9ULL
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBULL
    return mixed ^ mixed >> 31


cdef FaultKind draw_kind(Injector* injector) noexcept nogil:
    cdef uint64_t kind = draw(injector) % FAULT_KINDS
    while not injector.kinds >> kind & 1:
        kind = draw(injector) % FAULT_KINDS
    return <FaultKind>kind


cdef inline void flip(Frame* frame, char* payload, size_t place, int bits) noexcept nogil:
    (<char*>frame + place if place < sizeof(Frame) else payload + place - sizeof(Frame))[0] ^= bits


cdef size_t burst(Injector* injector, Frame* frame, char* payload, size_t size) noexcept nogil:
    """Garble a run of bytes. One that runs off the end cuts the frame short, and the new size is returned."""
    cdef size_t place, whole = sizeof(Frame) + size, start = draw(injector) % whole
    cdef size_t end = start + 2 + draw(injector) % (LONGEST_BURST - 1)
    for place in range(start, min(end, whole)):
        flip(frame, payload, place, 1 + draw(injector) % 255)
    return start - sizeof(Frame) if end > whole and start >= sizeof(Frame) else size


cdef bint make_stale(Injector* injector, Frame* frame, char* payload, size_t* size) noexcept nogil:
    """Show the frame before: whole, or from some byte of the payload on."""
    cdef size_t start = 0, end = min(size[0], injector.old_size)
    cdef bint has_changed = False
    if injector.old_size <= size[0] and draw(injector) % 4 == 0:
        has_changed = injector.old_size != size[0] or memcmp(frame, &injector.old_frame, sizeof(Frame)) != 0
        frame[0] = injector.old_frame
        size[0] = end
    elif end:
        start = draw(injector) % end
    has_changed |= memcmp(payload + start, injector.old_payload + start, end - start) != 0
    memcpy(payload + start, injector.old_payload + start, end - start)
    return has_changed


cdef void remember(Injector* injector, const Frame* frame, const char* payload, size_t size) noexcept nogil:
    injector.old_frame = frame[0]
    injector.old_size = size
    memcpy(injector.old_payload, payload, size)


cdef bint repeat(Injector* injector, Btl* btl, VC* vc) noexcept nogil:
    cdef size_t size = injector.old_size
    cdef char* payload = injector.reserve(btl, vc, &size)
    if payload == NULL:
        return False
    if size != injector.old_size:
        btl.withdraw(btl, vc, payload, size)
        return False
    memcpy(payload, injector.old_payload, size)
    injector.commit(btl, vc, &injector.old_frame, payload, size)
    return True


cdef void commit(Btl* btl, VC* vc, const Frame* true_frame, char* payload, size_t size) noexcept nogil:
    cdef Injector* injector = <Injector*>btl.faults
    cdef Frame frame = true_frame[0]
    cdef FaultKind kind = draw_kind(injector) if draw(injector) >> 11 < injector.threshold else FAULT_KINDS
    cdef bint is_fault = kind != FAULT_KINDS
    if kind == DROP:
        btl.withdraw(btl, vc, payload, size)
        injector.counts.injected += 1
        injector.counts.dropped += 1
        return
    if kind == BIT:
        flip(&frame, payload, draw(injector) % (sizeof(Frame) + size), 1 << draw(injector) % 8)
    elif kind == BURST:
        size = burst(injector, &frame, payload, size)
    elif kind == STALE:
        is_fault = make_stale(injector, &frame, payload, &size)
    if kind == DUPLICATE or injector.kinds & 1 << STALE:
        remember(injector, &frame, payload, size)
    injector.commit(btl, vc, &frame, payload, size)
    if kind == DUPLICATE:
        is_fault = repeat(injector, btl, vc)
    injector.counts.injected += is_fault


cdef Commit commit_without_faults(const Btl* btl) noexcept nogil:
    return btl.commit if btl.faults == NULL else (<Injector*>btl.faults).commit


cdef bint inject_faults(
    Btl* btl, double rate, uint32_t kinds, uint64_t seed, FaultCounts* counts
) noexcept nogil:
    """False if there is no memory. `kinds` is not empty."""
    cdef Injector* injector = <Injector*>calloc(1, sizeof(Injector))
    if injector == NULL:
        return False
    injector.reserve = btl.reserve
    injector.commit = btl.commit
    injector.threshold = <uint64_t>(rate * (1ULL << 53))
    injector.kinds = kinds
    injector.state = seed
    injector.counts = counts
    btl.faults = injector
    btl.commit = commit
    return True
