"""Stands in for a file of a library's tests, for pytest or as a script."""

import sys

import pytest
from mpi4py import MPI

import ompi_py

world = MPI.COMM_WORLD
IS_OURS = bool(ompi_py.stats()["engine"])


def test_fails_on_one_of_our_ranks():
    assert not (IS_OURS and world.rank == 1), "the second rank objects"


def test_fails_everywhere():
    raise ValueError


def test_is_skipped_by_us():
    if IS_OURS:
        pytest.skip("a missing feature")


@pytest.mark.parametrize("size", [1, 2])
def test_sends(size):
    world.Sendrecv(bytes(size), 1 - world.rank, recvbuf=bytearray(size))


if __name__ == "__main__":
    sys.exit(IS_OURS and world.rank)
