"""A file of cases that pass, fail and are skipped."""

import os

import pytest
from harness import Layout
from mpi4py import MPI

LAYOUTS = [Layout(1), Layout(2, colour="red")]
comm = MPI.COMM_WORLD


@pytest.mark.parametrize("number", [1, 2])
def test_passes(layout, number):
    assert comm.size == layout.ranks
    assert os.environ.get("OMPI_PY_MCA_colour") == layout.mca.get("colour")  # noqa: SIM112


@pytest.mark.min_ranks(2)
def test_fails_on_one_rank():
    assert comm.rank == 0, "only the second rank objects"
    comm.recv(source=1)


def test_skips():
    pytest.skip("for a reason")
