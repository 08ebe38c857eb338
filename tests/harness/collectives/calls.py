"""One random collective on buffers. A seed gives every rank its side of the same call, as often as asked."""

import functools
import random

import numpy as np
from mpi4py import MPI

from harness.collectives import operators
from harness.collectives.forms import REDUCTIONS, WITH_NEIGHBOURS
from harness.data import noise, small_numbers


@functools.cache
def _datatype(code, is_spaced):
    dense = MPI.Datatype.fromcode(code)
    return dense.Create_resized(0, 2 * dense.extent).Commit() if is_spaced else dense


@functools.cache
def _reductions():
    """An operator, its datatype, and an item's NumPy type. Any bracketing gives the same bits."""
    in_order, pair = MPI.Op.Create(operators.chain, commute=False), MPI.UINT64_T.Create_contiguous(2).Commit()
    return (
        (MPI.SUM, MPI.DOUBLE, np.dtype("d")),
        (MPI.SUM, MPI.C_FLOAT_COMPLEX, np.dtype("F")),
        (MPI.MAX, MPI.INT, np.dtype("i")),
        (MPI.BXOR, MPI.UNSIGNED_CHAR, np.dtype("B")),
        (MPI.MINLOC, MPI.TWOINT, np.dtype("i,i")),
        (MPI.MAXLOC, MPI.DOUBLE_INT, np.dtype("d,i", align=True)),
        (MPI.Op.Create(operators.add, commute=True), MPI.LONG, np.dtype("l")),
        (in_order, pair, np.dtype("2u8")),
        (in_order, MPI.UINT64_T.Create_vector(2, 1, 2).Commit(), np.dtype("3u8")),
    )


class Blocks:
    """A buffer of noise with a block for each count, and room at its end that no call may touch."""

    def __init__(self, choices, code, counts, spelling, count):
        """`spelling` is the last letter of a vector call, whose blocks lie in any order, with gaps.

        Any other call is given `count`, even if there is no block.
        """
        datatype = _datatype(code, choices.random() < 0.25)
        datatypes = [_datatype(code, choices.random() < 0.5) if spelling == "w" else datatype for _ in counts]
        order, places, end = list(range(len(counts))), [0] * len(counts), 0
        is_scattered = spelling and choices.random() < 0.7
        if is_scattered:
            choices.shuffle(order)
        for index in order:
            places[index] = end + datatype.extent * (choices.choice((0, 1, 5)) if is_scattered else 0)
            end = places[index] + counts[index] * datatypes[index].extent
        self.array = noise(end + 4 * datatype.extent, choices.getrandbits(32))
        self.parts = [
            [self.array[place:], *rest] for place, *rest in zip(places, counts, datatypes, strict=True)
        ]
        self.spec = {
            "": [self.array, count, datatype],
            "v": [self.array, counts, [place // datatype.extent for place in places], datatype],
            "w": [self.array, counts, places, datatypes],
        }[spelling]


class Call:
    """`arguments` are for the method. `arrays` are its buffers, and `shown` what MPI defines of them."""

    def __init__(self, comm, name, seed, size, *, may_alias):
        """A block has about `size` bytes. With `may_alias`, one array twice may stand for IN_PLACE."""
        self.name, self._comm, self._seed = name, comm, seed
        self._common, self._own = random.Random(seed), random.Random(f"{seed} {comm.rank}")
        self._root, self._is_in_place = self._common.randrange(comm.size), self._common.random() < 0.35
        self.arguments, self.arrays, self.shown = [], [], None
        if name in REDUCTIONS:
            self._draw_reduction(size, may_alias)
        elif name != "Barrier":
            self._draw_move(size)
        self.shown = self.shown or self.arrays

    def _count(self, size, item_size):
        return max(size // item_size + self._common.choice((-1, 0, 0, 1)), 0)

    def _uneven(self, count, *key):
        return random.Random(f"{self._seed} {key}").choice((0, 1, count // 3, count, count))

    def _draw_reduction(self, size, may_alias):
        name, comm, rank = self.name, self._comm, self._comm.rank
        op, datatype, dtype = self._common.choice(_reductions())
        count = self._count(size, datatype.size)
        counts = [
            self._uneven(count, taker) if name == "Reduce_scatter" else count for taker in range(comm.size)
        ]
        given, taken = (sum(counts), counts[rank]) if "scatter" in name else (count, count)
        source, target = (np.zeros(length + 1, dtype) for length in (given, taken))
        for salt, array in enumerate((source, target)):
            for number, column in enumerate([array[field] for field in dtype.names or ()] or [array]):
                key = self._seed, rank, salt, number
                is_wide = column.dtype == np.uint64
                values = (
                    noise(column.nbytes, *key).view("u8")
                    if is_wide
                    else small_numbers(column.size, "i", *key)
                )
                column[...] = values.reshape(column.shape)
        buffers = [[source[:-1], datatype], [target[:-1], datatype]]
        self.arrays = self.shown = [source, target]
        if self._is_in_place and (name != "Reduce" or rank == self._root):
            is_alias = self._common.random() < 0.5 and may_alias and "scatter" not in name
            buffers, self.shown = (
                [buffers[0] if is_alias else MPI.IN_PLACE, buffers[0]],
                [source[:taken], source[-1:]],
            )
        if name == "Exscan" and rank == 0:
            self.shown = [source[-1:], target[-1:]]
        rest = {"Reduce": [op, self._root], "Reduce_scatter": [counts, op]}.get(name, [op])
        self.arguments = buffers + rest

    def _peers(self):
        """The sources and the destinations, each with the block's place in its giver's buffer."""
        comm = self._comm
        if self.name not in WITH_NEIGHBOURS:
            return ([(rank, 0) for rank in range(comm.size)],) * 2
        is_grid = comm.topology == MPI.CART
        sources, destinations = comm.inoutedges
        return (
            [(rank, is_grid * (place ^ 1)) for place, rank in enumerate(sources)],
            [(rank, is_grid * place) for place, rank in enumerate(destinations)],
        )

    def _draw_move(self, size):
        rank, is_root, code = self._comm.rank, self._comm.rank == self._root, self._common.choice("Bid")
        kind = self.name.removeprefix("Neighbor_").capitalize()
        kind, spelling = (kind[:-1], kind[-1]) if kind[-1] in "vw" else (kind, "")
        longest, (sources, destinations) = self._count(size, np.dtype(code).itemsize), self._peers()
        is_in_place = self._is_in_place and self.name not in WITH_NEIGHBOURS

        def count(giver, taker, place=0):
            pair = sorted((giver, taker)) if is_in_place else (giver, taker)
            key = {"Scatter": [taker], "Alltoall": [*pair, place]}.get(kind, [giver])
            return self._uneven(longest, *key) if spelling else longest

        def blocks(is_many, counts):
            counts = counts if is_many else [count(rank, rank)]
            return Blocks(self._own, code, counts, spelling * is_many, counts[0] if counts else longest)

        self._sent = blocks(kind in ("Scatter", "Alltoall"), [count(rank, *peer) for peer in destinations])
        self._received = blocks(
            kind not in ("Scatter", "Bcast"), [count(peer, rank, at) for peer, at in sources]
        )
        self.arrays, buffers = (
            [self._sent.array, self._received.array],
            [self._sent.spec, self._received.spec],
        )
        if kind == "Bcast":
            del buffers[0]
        elif is_in_place and (is_root or kind.startswith("All")):
            buffers[kind == "Scatter"] = MPI.IN_PLACE
        self.arguments = buffers + [self._root] * (not kind.startswith("All"))

    def make_for_reference(self):
        """Goes round the faults of MPI libraries, by the calls that the standard defines these by."""
        comm = self._comm
        if self.name == "Allgatherv":  # MPICH's ring fails if the ranks' datatypes differ in extent.
            sent, received = self.arguments
            own = self._received.parts[comm.rank] if sent is MPI.IN_PLACE else sent
            for root in range(comm.size):
                comm.Gatherv(sent if root == comm.rank else own, received, root)
        elif self.name == "Alltoallw" and comm.size == 1:  # Open MPI takes its displacements for items.
            source = self._received if self._is_in_place else self._sent
            comm.Sendrecv(
                [source.parts[0][0].copy(), *source.parts[0][1:]], 0, recvbuf=self._received.parts[0]
            )
        elif "Reduce_scatter" in self.name and self._is_in_place:  # MPICH's long ones abort in place.
            _, (source, datatype), *rest = self.arguments
            getattr(comm, self.name)([source.copy(), datatype], [self.shown[0], datatype], *rest)
        elif self.name in WITH_NEIGHBOURS and comm.topology == MPI.CART:  # Two neighbours may be one rank.
            requests, sent = [], self._sent.parts
            for place, peer in enumerate(comm.inedges):
                requests.append(comm.Irecv(self._received.parts[place], peer, place ^ 1))
                requests.append(comm.Isend(sent[place % len(sent)], peer, place))
            MPI.Request.Waitall(requests)
        else:
            getattr(comm, self.name)(*self.arguments)
