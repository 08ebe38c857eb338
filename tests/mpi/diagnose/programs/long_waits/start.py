"""Importing this starts both packages, and gives what the programs beside it share."""

import ompi_py
from ompi_py import MPI
from ompi_py.diagnose.introspect import current_wait
from oshmem_py import shmem  # noqa: F401

world, native = MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD)
rank, room = world.rank, bytearray(64)


def expect(kind, words, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        text = " ".join([str(error), *getattr(error, "__notes__", [])])
        assert words in text, text
        return text
    raise AssertionError(f"{call} did not raise")


def interrupt_a_wait(*_):
    if current_wait():
        raise KeyboardInterrupt
