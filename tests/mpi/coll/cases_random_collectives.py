"""Random programs of collectives give what the MPI library gives.

For a soak, give a range of seeds: OMPI_PY_TEST_COLLECTIVE_SEEDS=1-200.
"""

import os
import random

import numpy as np
import pytest
from harness import Layout
from harness.collectives.comparing import compare_with_native, with_topology
from harness.data import MIB

import ompi_py
from ompi_py import MPI

LAYOUTS = (
    *(Layout(ranks) for ranks in (1, 2, 3, 5)),
    Layout(4, pml="csum", ranks_per_node=3),
    Layout(6, coll="p2p"),
    Layout(3, ranks_per_node=1),
    Layout(7, ranks_per_node=3, coll="^native"),
)
FIRST, _, LAST = os.environ.get("OMPI_PY_TEST_COLLECTIVE_SEEDS", "0").partition("-")
# The topology, whether the ranks are shuffled so that nodes interleave, and whether to ask for a segment.
KINDS = {"grid": (False, True), "line": (True, False), "graph": (False, False), "directed": (True, True)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("number", range(int(FIRST), int(LAST or FIRST) + 1))
def test_a_random_program_gives_what_mpi_gives(world, layout, number, kind):
    seed = f"{number} {kind} {layout}"
    choices, (is_shuffled, is_worked_in) = random.Random(seed), KINDS[kind]
    order = choices.sample(range(world.size), world.size)
    ordered = world.Split(0, order[world.rank] if is_shuffled else 0)
    comm, before = with_topology(ordered, kind, choices), ompi_py.stats()["native_calls"]
    if is_worked_in:
        comm.Allreduce(MPI.IN_PLACE, np.zeros(5 * MIB, np.int8))
    compare_with_native(comm, seed)
    if str(layout) != "n3-ranks_per_node=1":
        assert ompi_py.stats()["native_calls"] == before
    for each in (comm, ordered):
        each.Free()
