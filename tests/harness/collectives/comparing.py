"""Runs a random program of collectives on our engine, and each of its calls on the MPI library too.

The library's calls are all blocking ones, which every version has.
"""

import os
import random

from mpi4py import MPI

import ompi_py
from harness.collectives.calls import Call
from harness.collectives.forms import FORMS, ON_BUFFERS, ON_OBJECTS, method_name
from harness.data import KIB, MIB, assert_same, noise

# The bytes at which some algorithm changes. Calls have a few more or fewer, in a block or in all.
SHORT_LIMITS = (0, 8, 48, 184, 256, KIB, 2 * KIB)
LIMITS = (*SHORT_LIMITS, 8 * KIB, 16 * KIB, 64 * KIB, 128 * KIB, 256 * KIB, 512 * KIB, MIB)
WAYS_TO_COMPLETE = ("Wait", "Test", "wait", "test")


def with_topology(comm, kind, choices):
    """The same ranks in the same order."""
    ranks = range(comm.size)
    if kind == "grid":
        width = 2 - comm.size % 2
        return comm.Create_cart([comm.size // width, width, 1], [choices.random() < 0.5, True, True])
    if kind == "line":
        return comm.Create_cart([comm.size, 1], [False, False])
    edges = [(giver, taker) for giver in ranks for taker in ranks if choices.random() < 0.6]
    choices.shuffle(edges)
    if kind == "graph":
        edges = [*dict.fromkeys(edge for one, other in edges for edge in ((one, other), (other, one)))]
        ends = [sum(giver < rank for giver, _ in edges) for rank in range(comm.size + 1)]
        return comm.Create_graph(ends, [taker for _, taker in sorted(edges, key=lambda edge: edge[0])])
    sources = [giver for giver, taker in edges if taker == comm.rank]
    return comm.Create_dist_graph_adjacent(sources, [taker for giver, taker in edges if giver == comm.rank])


def complete(requests, choices):
    way, scope = choices.choice(WAYS_TO_COMPLETE), choices.choice(("", "all", "any", "some"))
    pending = list(requests)
    while pending:
        answer = getattr(MPI.Request, way + scope)(pending if scope else pending[-1])
        if scope in ("any", "some"):
            found = answer if way == "Wait" or way + scope == "Testsome" else answer[0]
            done = (found or []) if scope == "some" else [found] * (found != MPI.UNDEFINED)
        else:
            is_done = way.lower() == "wait" or (answer if way == "Test" else answer[0])
            done = [] if not is_done else range(len(pending)) if scope else [len(pending) - 1]
        pending = [request for index, request in enumerate(pending) if index not in done]
        os.sched_yield()


def _run_together(comm, batch, choices):
    """Persistent calls first run on zeros, so they must read their buffers at each start."""
    persistent = [
        getattr(comm, method_name(call.name, form))(*call.arguments)
        for call, form in batch
        if form == "persistent"
    ]
    arrays = [(array, array.copy()) for call, form in batch if form == "persistent" for array in call.arrays]
    for array, _ in arrays:
        array[...] = 0
    MPI.Prequest.Startall(choices.sample(persistent, len(persistent)))
    complete(persistent, choices)
    for array, contents in arrays:
        array[...] = contents
    unstarted, requests = choices.sample(persistent, len(persistent)), list(persistent)
    for call, form in batch:
        if form == "persistent":
            unstarted.pop().Start()
        elif request := getattr(comm, method_name(call.name, form))(*call.arguments):
            requests.append(request)
    complete(choices.sample(requests, len(requests)), choices)
    for request in persistent:
        request.Free()
    assert not any(requests)


def _compare_objects(comm, native, name, seed, size):
    def part(taker):
        return [noise(size if (comm.rank + taker + seed) % 3 else 1, seed, comm.rank, taker).tobytes()]

    blocks = comm.outdegree if name.startswith("neighbor") else comm.size
    arguments = [[*map(part, range(blocks))] if name.endswith(("scatter", "alltoall")) else part(0)]
    arguments = [] if name == "barrier" else arguments
    options = {"root": seed % comm.size} if name in ("bcast", "gather", "scatter", "reduce") else {}
    if name == "neighbor_alltoall" and comm.topology == MPI.CART:
        given = native.allgather(*arguments)
        expected = [None if peer < 0 else given[peer][place ^ 1] for place, peer in enumerate(comm.inedges)]
    else:
        expected = getattr(native, name)(*arguments, **options)
    is_same = getattr(comm, name)(*arguments, **options) == expected
    assert is_same, f"{name} of {size} bytes, seed {seed}"


def compare_with_native(comm, seed, limits=LIMITS):
    """Every collective once in every form, in a random order and several at a time. Needs a topology."""
    common, own = random.Random(seed), random.Random(f"{seed} {comm.rank}")
    native = ompi_py.native(comm)
    deck = [(name, form) for name in ON_BUFFERS for form in FORMS] + [(name, None) for name in ON_OBJECTS]
    common.shuffle(deck)
    while deck:
        drawn = []
        for _ in range(min(common.choice((1, 2, 6)), len(deck))):
            (name, form), size = deck.pop(), common.choice(limits) // common.choice((1, comm.size))
            if form is None:
                _compare_objects(comm, native, name, common.getrandbits(30), size)
            else:
                drawn.append((form, (name, common.getrandbits(30), size)))
        batch = [(Call(comm, *recipe, may_alias=True), form) for form, recipe in drawn]
        _run_together(comm, batch, own)
        for (call, form), (_, recipe) in zip(batch, drawn, strict=True):
            reference = Call(native, *recipe, may_alias=False)
            reference.make_for_reference()
            try:
                for actual, expected in zip(call.shown, reference.shown, strict=True):
                    assert_same(actual, expected)
            except AssertionError as error:
                raise AssertionError(f"seed {seed}, {form} {recipe}: {error}\n{call.arguments}") from None
    native.Free()
