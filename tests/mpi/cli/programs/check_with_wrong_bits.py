"""Runs `ompi-py check` with a wrong bit in two of the messages of rank 1."""

import sys

from ompi_py import MPI
from ompi_py.cli.check.traffic import Traffic
from ompi_py.cli.main import main


def messages(self, sender, receiver, number, size, count, true_messages=Traffic._messages):
    rows = true_messages(self, sender, receiver, number, size, count).copy()
    if sender == MPI.COMM_WORLD.rank == 1 and size in (1, 65537):
        rows[0, -1] ^= 1
    return rows


Traffic._messages = messages
sys.exit(main(["check", "--json"]))
