"""Reading an MPI datatype, or a NumPy dtype of records, into a layout and a signature.

A type that is a part of it many times over is read once, and nothing here recurses into MPI's types.
"""

from libc.stdlib cimport free, malloc
cimport cython

from ompi_py.datatype.layout cimport Member, is_run, repeated, run_of
from ompi_py.datatype.signature cimport BYTES, Part, joined, type_of_number, uniform
from ompi_py.kernels.elements cimport OTHER_ELEMENT, element_of
from ompi_py.system.libmpi cimport handle_of

import math

from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original
from ompi_py.datatype import codes


cdef enum:
    DEEPEST = 256  # The convertor recurses. MPI packs what is deeper.


cdef object free_datatype = original(MPI.Datatype, "Free")
cdef tuple IN_BYTES = ("STRUCT", "HINDEXED", "HINDEXED_BLOCK", "HVECTOR")
cdef dict predefined_items = {}
cdef Arena predefined_arena = Arena()


@cython.final
cdef class Typemap:
    """What we need to know of a datatype."""


@cython.final
@cython.internal
cdef class Item:
    """A type that has been read."""

    cdef const Layout* layout  # NULL if we cannot tell.
    cdef int64_t extent
    cdef const Signature* signature


cdef Item new_item(const Layout* layout, int64_t extent, const Signature* signature):
    cdef Item item = Item.__new__(Item)
    item.layout, item.extent, item.signature = layout, extent, signature
    return item


cdef const Signature* signature_of(Arena arena, list items, list counts) except NULL:
    cdef Part* parts = <Part*>arena.allocate(len(items) * sizeof(Part))
    for index in range(len(items)):
        parts[index] = Part(counts[index], (<Item>items[index]).signature)
    return joined(arena, parts, len(items))


cdef Item number_item(Arena arena, str kind, size_t size):
    cdef uint32_t types = BYTES if kind == "S" else type_of_number(kind, size)
    return new_item(arena.keep(run_of(size)), size, uniform(arena, types, size))


cdef Item read_predefined(datatype):
    cdef Arena arena = predefined_arena
    cdef Item item
    kind = codes.kind_of(datatype) or {"e": "f", "c": "S"}.get(datatype.typechar, "")
    if kind in ("I", "F"):
        value = number_item(arena, kind.lower(), datatype.size - sizeof(int))
        pair = [value, number_item(arena, "i", sizeof(int))]
        layout = list_of(arena, pair, 1, [0, datatype.true_extent - sizeof(int)], 1)
        return new_item(layout, datatype.extent, signature_of(arena, pair, [1, 1]))
    item = number_item(arena, kind, datatype.size)
    return new_item(
        item.layout if datatype.size == datatype.true_extent else NULL, datatype.extent, item.signature
    )


cdef Item predefined_item(datatype):
    if datatype.handle not in predefined_items:
        predefined_items[datatype.handle] = read_predefined(datatype)
    return predefined_items[datatype.handle]


cdef const Layout* list_of(Arena arena, list items, counts, list offsets, int64_t unit) except NULL:
    """`items` has one for each offset or one for all, and `counts` likewise, as a list or as a number."""
    cdef Member* members = <Member*>malloc(len(offsets) * sizeof(Member) + 1)
    cdef Py_ssize_t index
    cdef Item item
    if members == NULL:
        raise MemoryError
    try:
        for index in range(len(offsets)):
            item = items[index if len(items) > 1 else 0]
            count = (<list>counts)[index] if type(counts) is list else counts
            members[index] = Member(item.layout, item.extent, count, unit * <int64_t>offsets[index])
        return arena.join(members, len(offsets))
    finally:
        free(members)


cdef const Layout* slice_of(
    Arena arena, const Layout* inner, int64_t extent, int64_t length, int64_t start, int64_t block,
    int64_t period
) except NULL:
    """Of an axis: a block from `start` on in every period, of which the last may be cut short."""
    cdef int64_t whole = max(length - start - block + period, 0) // period
    cdef int64_t last = start + whole * period
    cdef Member parts[2]
    parts[0] = Member(arena.keep(repeated(inner, block, extent)), period * extent, whole, start * extent)
    parts[1] = Member(inner, extent, max(length - last, 0), last * extent)
    return arena.join(parts, 2)


cdef list distributed_axes(dict args):
    """The processes' grid is in C order, whatever the array's."""
    axes, rest = [], args["size"]
    for length, how, block, processes in zip(args["gsizes"], args["distribs"], args["dargs"], args["psizes"]):
        rest //= processes
        if how == MPI.DISTRIBUTE_NONE:
            axes.append((length, 0, length, max(length, 1)))
            continue
        if block == MPI.DISTRIBUTE_DFLT_DARG:
            block = 1 if how == MPI.DISTRIBUTE_CYCLIC else (length + processes - 1) // processes
        axes.append((length, args["rank"] // rest % processes * block, block, max(block * processes, 1)))
    return axes


cdef const Layout* part_of_array(Arena arena, Item item, list axes, int order) except NULL:
    cdef const Layout* layout = item.layout
    cdef int64_t extent = item.extent
    for length, start, block, period in axes if order == MPI.ORDER_FORTRAN else axes[::-1]:
        layout = slice_of(arena, layout, extent, length, start, block, period)
        extent *= length
    return layout


cdef const Layout* layout_of(Arena arena, str combiner, dict args, list items) except? NULL:
    if combiner == "STRUCT":
        return list_of(arena, items, args["blocklengths"], args["displacements"], 1)
    cdef Item item = items[0]
    cdef int64_t unit = 1 if combiner in IN_BYTES else item.extent
    if combiner in ("DUP", "RESIZED"):
        return item.layout
    if combiner == "CONTIGUOUS":
        return arena.keep(repeated(item.layout, args["count"], item.extent))
    if combiner in ("VECTOR", "HVECTOR"):
        block = arena.keep(repeated(item.layout, args["blocklength"], item.extent))
        return arena.keep(repeated(block, args["count"], unit * <int64_t>args["stride"]))
    if "displacements" in args:
        return list_of(
            arena, items, args.get("blocklengths", args.get("blocklength")), args["displacements"], unit
        )
    if combiner == "SUBARRAY":
        periods = [size + 1 for size in args["sizes"]]
        return part_of_array(
            arena, item, list(zip(args["sizes"], args["starts"], args["subsizes"], periods)), args["order"]
        )
    return part_of_array(arena, item, distributed_axes(args), args["order"]) if combiner == "DARRAY" else NULL


cdef Item derived_item(Arena arena, datatype, str combiner, dict args, list items):
    cdef const Layout* layout = NULL
    cdef bint are_known = True
    for item in items:
        are_known &= (<Item>item).layout != NULL
    if are_known:
        layout = layout_of(arena, combiner, args, items)
    if layout != NULL and (layout.depth > DEEPEST or layout.size != datatype.size):
        layout = NULL
    if combiner == "STRUCT":
        counts = args["blocklengths"]
    else:
        counts = [datatype.size // max((<Item>items[0]).signature.size, 1)]
    return new_item(layout, datatype.extent, signature_of(arena, items, counts))


cdef Item read_tree(Typemap typemap, root):
    """Its parts are freed last, so that no handle can come back for another."""
    cdef dict read = {}, decoded = {}
    cdef list stack = [root], obtained = []
    try:
        while stack:
            datatype = stack.pop()
            handle = datatype.handle
            if handle in read:
                continue
            if handle in decoded:
                combiner, args, parts = decoded.pop(handle)
                items = [read[part.handle] for part in parts]
                read[handle] = derived_item(typemap.arena, datatype, combiner, args, items)
            elif datatype.is_predefined:
                read[handle] = predefined_item(datatype)
            else:
                base, combiner, args = datatype.decode()
                parts = args["datatypes"] if combiner == "STRUCT" else [base]
                obtained += parts
                typemap.may_span_objects |= combiner in IN_BYTES
                decoded[handle] = combiner, args, parts
                stack += [datatype, *parts]
        return read[root.handle]
    finally:
        for part in obtained:
            if not part.is_predefined:
                free_datatype(part)


cdef Typemap completed(Typemap typemap, Item item, bint checks_types):
    typemap.layout = item.layout
    typemap.is_dense = item.layout != NULL and is_run(item.layout) and item.layout.offset == 0 and (
        typemap.size == typemap.extent
    )
    if checks_types:
        typemap.mixed = item.signature if item.signature.parts != NULL else NULL
        typemap.types = types_of_first(item.signature, 0)
    return typemap


cdef Typemap read_datatype(object datatype, bint checks_types):
    cdef Typemap typemap = Typemap()
    typemap.arena, typemap.handle = Arena(), handle_of(datatype)
    typemap.size, typemap.extent = datatype.size, datatype.extent
    typemap.true_lb, typemap.true_ub = datatype.true_lb, datatype.true_ub
    typemap.element = element_of(codes.kind_of(datatype), typemap.size)
    return completed(typemap, read_tree(typemap, datatype), checks_types)


cdef Item read_field(Arena arena, dtype):
    if dtype.names is None:
        if not dtype.isnative:
            raise BufferError(f"message: a field of type {dtype} is not in this machine's byte order")
        return number_item(arena, "i" if dtype.kind in "mM" else dtype.kind, dtype.itemsize)
    fields = [dtype.fields[name][:2] for name in dtype.names]
    items = [read_field(arena, field.base) for field, _ in fields]
    counts = [math.prod(field.shape) for field, _ in fields]
    layout = list_of(arena, items, counts, [offset for _, offset in fields], 1)
    return new_item(layout, dtype.itemsize, signature_of(arena, items, counts))


cdef Typemap read_record(object dtype, bint checks_types):
    """Its fields travel without the padding, as with the datatype from `mpi4py.util.dtlib`."""
    cdef Typemap typemap = Typemap()
    typemap.arena, typemap.dtype, typemap.element = Arena(), dtype, OTHER_ELEMENT
    cdef Item item = read_field(typemap.arena, dtype)
    typemap.size, typemap.extent = item.layout.size, dtype.itemsize
    typemap.true_lb = item.layout.offset + item.layout.low
    typemap.true_ub = item.layout.offset + item.layout.high
    return completed(typemap, item, checks_types)
