"""Random datatypes and views."""

import numpy as np

from ompi_py import MPI

BASIC = [MPI.SIGNED_CHAR, MPI.SHORT, MPI.INT, MPI.DOUBLE, MPI.C_DOUBLE_COMPLEX, MPI.DOUBLE_INT, MPI.SHORT_INT]
# Open MPI 5.0 packs the wrong bytes where a displacement is no multiple of the size of the elements.
GAP = 16 if MPI.get_vendor()[0] == "Open MPI" else 4


def _disjoint(draw, lengths, unit=1):
    """Starts for blocks that do not overlap, in order or not, and some of them negative."""
    order = draw.sample(range(len(lengths)), len(lengths)) if draw.random() < 0.5 else range(len(lengths))
    starts, place = [0] * len(lengths), draw.choice([0, 0, -3]) * unit
    for index in order:
        starts[index] = place = place + draw.choice([0, 0, 1, 2]) * unit
        place += lengths[index]
    return starts


def _subarray(draw, inner):
    sizes = [draw.randint(1, 4) for _ in range(draw.randint(1, 3))]
    subsizes = [draw.randint(1, size) for size in sizes]
    starts = [draw.randint(0, size - subsize) for size, subsize in zip(sizes, subsizes, strict=True)]
    return inner.Create_subarray(sizes, subsizes, starts, draw.choice([MPI.ORDER_C, MPI.ORDER_F]))


def _darray(draw, inner):
    axes = []
    for _ in range(draw.randint(1, 2)):
        length, processes = draw.randint(3, 7), draw.randint(1, 3)
        axes.append(
            draw.choice(
                [
                    (length, MPI.DISTRIBUTE_NONE, MPI.DISTRIBUTE_DFLT_DARG, 1),
                    (length, MPI.DISTRIBUTE_BLOCK, MPI.DISTRIBUTE_DFLT_DARG, processes),
                    (length, MPI.DISTRIBUTE_CYCLIC, MPI.DISTRIBUTE_DFLT_DARG, processes),
                    (length, MPI.DISTRIBUTE_CYCLIC, 2, processes),
                ]
            )
        )
    lengths, ways, blocks, grid = zip(*axes, strict=True)
    size, order = int(np.prod(grid)), draw.choice([MPI.ORDER_C, MPI.ORDER_F])
    return inner.Create_darray(size, draw.randrange(size), lengths, ways, blocks, grid, order)


def _struct(draw, depth, made):
    parts = [random_datatype(draw, depth - 1, made) for _ in range(draw.randint(1, 3))]
    parts += draw.sample(parts, 1)
    counts = [draw.randint(1, 2) for _ in parts]
    starts = _disjoint(draw, [count * part.extent for count, part in zip(counts, parts, strict=True)], GAP)
    return MPI.Datatype.Create_struct(counts, [s - p.lb for s, p in zip(starts, parts, strict=True)], parts)


def random_datatype(draw, depth, made):
    """None of its bytes overlap. `made` collects what is to be freed."""
    if depth == 0:
        return draw.choice(BASIC)
    inner = random_datatype(draw, draw.randrange(depth), made)
    count, block, sign = draw.randint(1, 4), draw.randint(1, 3), draw.choice([1, 1, -1])
    lengths = [draw.randint(1, 3), *(draw.randint(0, 3) for _ in range(count))]
    extent, gap = inner.extent, draw.randint(0, 2)
    sign = 1 if extent == 1 else sign  # Open MPI takes a stride of -1 byte for none.
    makers = [
        inner.Dup,
        lambda: inner.Create_contiguous(count),
        lambda: inner.Create_vector(count, block, sign * (block + gap)),
        lambda: inner.Create_hvector(count, block, sign * (block * extent + GAP * gap)),
        lambda: inner.Create_indexed(lengths, _disjoint(draw, lengths)),
        lambda: inner.Create_hindexed(lengths, _disjoint(draw, [length * extent for length in lengths], GAP)),
        lambda: inner.Create_indexed_block(block, _disjoint(draw, [block] * count)),
        lambda: inner.Create_hindexed_block(block, _disjoint(draw, [block * extent] * count, GAP)),
        lambda: inner.Create_resized(inner.lb - GAP * gap, extent + 2 * GAP * gap),
        lambda: _struct(draw, depth, made),
    ]
    if inner.lb == 0:
        makers += [lambda: _subarray(draw, inner), lambda: _darray(draw, inner)]
    datatype = draw.choice(makers)()
    made.append(datatype)
    if datatype.size == 0:
        return inner
    # MPI libraries pad and bound some types differently, so the bounds are set here.
    low, high = min(datatype.lb, datatype.true_lb), max(datatype.ub, datatype.true_ub)
    made.append(datatype.Create_resized(low, high - low))
    return made[-1]


def spec_in(memory, count, datatype):
    """The buffer specification of `count` items that fill `memory`, which `room_for` gave."""
    return [memory[max(-datatype.lb, 0) :], count, datatype]


def room_for(count, datatype):
    return abs(datatype.lb) + count * datatype.extent + 1


def random_view(draw, longest):
    """The shape of a base array, and a function that takes a view of one."""
    shape = [draw.randint(1, longest) for _ in range(draw.randint(1, 4))]
    slices = tuple(
        slice(
            draw.randrange(length) if draw.random() < 0.3 else None, None, draw.choice([1, 1, 2, 3, -1, -2])
        )
        for length in shape
    )
    axes = draw.sample(range(len(shape)), len(shape))
    return shape, lambda base: base[slices].transpose(axes)


def order_of(array):
    """In which its elements travel."""
    return "F" if array.flags.f_contiguous else "C"
