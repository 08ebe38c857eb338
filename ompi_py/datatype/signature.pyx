"""Type signatures: the sequence of types that a datatype packs, as a tree no larger than its description.

Two sides may describe one sequence in different ways, and a message may end anywhere in the receiver's. So
they compare a polynomial over the type of each byte, which can be had for any prefix without visiting them.
"""

from ompi_py.datatype.contents cimport MIXED

cdef uint64_t BASE = 0x9E3779B97F4A7C13ULL
cdef dict BITS = {
    ("b", 1): 1, ("i", 1): BYTES, ("i", 2): 2, ("i", 4): 4, ("i", 8): 8,
    ("f", 2): 16, ("f", 4): 32, ("f", 8): 64, ("f", 12): 128, ("f", 16): 128,
}


cdef inline Digest then(Digest one, Digest other) noexcept:
    return Digest(one.types | other.types, one.value + other.value * one.power, one.power * other.power)


cdef Digest times(Digest doubled, uint64_t count) noexcept:
    cdef Digest whole = Digest(0, 0, 1)
    while count:
        if count & 1:
            whole = then(whole, doubled)
        doubled, count = then(doubled, doubled), count >> 1
    return whole


cdef uint32_t type_of_number(str kind, size_t size) except 0:
    """`kind` is NumPy's letter."""
    return BITS.get(("f", size // 2) if kind == "c" else ("i" if kind == "u" else kind, size), UNTYPED)


cdef const Signature* uniform(Arena arena, uint32_t types, uint64_t size) except NULL:
    cdef Signature* signature = <Signature*>arena.allocate(sizeof(Signature))
    signature[0] = Signature(size, types, times(Digest(types, types, BASE), size), NULL)
    return signature


cdef const Signature* joined(Arena arena, const Part* parts, size_t count) except NULL:
    """It refers to the parts."""
    cdef Signature* signature = <Signature*>arena.allocate(sizeof(Signature))
    cdef Digest digest = Digest(0, 0, 1)
    cdef uint64_t size = 0
    for index in range(count):
        digest = then(digest, times(parts[index].item.digest, parts[index].count))
        size += parts[index].count * parts[index].item.size
    cdef bint is_mixed = digest.types & digest.types - 1 and not digest.types & UNTYPED
    signature[0] = Signature(size, digest.types, digest, NULL)
    if is_mixed:
        signature.parts = parts
    return signature


cdef Digest digest_of_first(const Signature* item, uint64_t size) noexcept:
    cdef Digest whole = Digest(0, 0, 1)
    cdef const Part* part
    while item.parts != NULL and size:
        whole, size = then(whole, times(item.digest, size // item.size)), size % item.size
        part = item.parts
        while size and size >= part.count * part.item.size:
            whole = then(whole, times(part.item.digest, part.count))
            size -= part.count * part.item.size
            part += 1
        item = part.item
    return then(whole, times(Digest(item.types, item.types, BASE), size))


cdef uint32_t types_of_first(const Signature* item, uint64_t size) noexcept:
    """Of so many bytes of any number of items, as contents have them."""
    if item.parts == NULL:
        return 0 if item.types & (UNTYPED | BYTES) else item.types
    cdef Digest digest = digest_of_first(item, size)
    if digest.types & digest.types - 1:
        return MIXED | digest.value % (MIXED - 1)
    return digest.types & ~<uint32_t>BYTES
