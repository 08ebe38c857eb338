"""Random legal programs observe the same on our engine as on plain mpi4py.

For a soak, give a range of seeds: OMPI_PY_TEST_SEEDS=100-5000.
"""

import contextlib
import itertools
import os
import sys
import threading

import pytest
from harness import FOUR_LAYOUTS, Layout
from harness.data import MIB
from harness.jobs import TIME_LIMIT
from harness.programs.running import Run
from harness.programs.writer import write_program

import ompi_py
from ompi_py import MPI

LAYOUTS = (*FOUR_LAYOUTS, Layout(3, btl_shm_cells=1, btl_shm_single_copy="always"))
FIRST, _, LAST = os.environ.get("OMPI_PY_TEST_SEEDS", "0-14").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
SEEDS_PER_CASE = 15


@pytest.fixture(scope="module")
def implementations(world):
    """The communicators of a run on native MPI, and of one on our engine."""
    shared = {"signals": ompi_py.native(world), "native": ompi_py.native(world)}
    reference = {"world": ompi_py.native(world), "alone": ompi_py.native(MPI.COMM_SELF)}
    MPI.Attach_buffer(MPI.buffer.allocate(64 * MIB))
    yield shared | reference, shared | {"world": world, "alone": MPI.COMM_SELF}
    MPI.Detach_buffer()


@contextlib.contextmanager
def printed_on_failure(program):
    """Also on a hang, before the job is ended."""
    timer = threading.Timer(0.8 * TIME_LIMIT, print, [program], {"file": sys.stderr})
    timer.start()
    try:
        yield
    except BaseException:
        print(program, file=sys.stderr)
        raise
    finally:
        timer.cancel()


def compare(program, rank, expected, actual):
    for native, ours in itertools.zip_longest(expected.observations, actual.observations):
        line = (native or ours)[0]
        assert repr(ours) == repr(native), (
            f"seed {program.seed}, rank {rank}, line {line}: {program.lines[rank][line - 1]}\n"
            f"ours:   {ours}\nnative: {native}"
        )
    wrong_path = f"seed {program.seed}, rank {rank}: stats() shows that calls took the wrong path"
    assert (expected.messages_sent, expected.collectives_served) == (0, 0), wrong_path
    assert 0 <= actual.messages_sent - program.routed_sends[rank] <= program.barrier_sends[rank], wrong_path
    assert actual.collectives_served >= program.routed_collectives[rank], wrong_path


@pytest.mark.parametrize("first", SEEDS[::SEEDS_PER_CASE])
def test_random_programs_observe_what_they_do_on_mpi4py(world, implementations, first):
    for seed in range(first, min(first + SEEDS_PER_CASE, SEEDS.stop)):
        program = write_program(seed, world.size)
        with printed_on_failure(program):
            expected, actual = (
                Run(program, "native", **implementations[0]),
                Run(program, "ours", **implementations[1]),
            )
            compare(program, world.rank, expected, actual)
