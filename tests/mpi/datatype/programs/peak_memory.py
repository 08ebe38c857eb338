"""Prints by how many MiB each call on 64 MiB with gaps raises the rank's peak memory."""

import json
import re
from pathlib import Path

import numpy as np

from ompi_py import MPI

comm = MPI.COMM_WORLD
other = (comm.rank + 1) % comm.size
one, two = (np.ones((8192, 1025))[:, 1:] for _ in range(2))
plain = np.ones(one.shape)
rows = MPI.DOUBLE.Create_vector(8192 // comm.size, 1024, 1025).Commit()
counts, places = [1] * comm.size, [rank * one.base.nbytes // comm.size for rank in range(comm.size)]
CALLS = {
    "Sendrecv": lambda: comm.Sendrecv(one, other, 0, two, other),
    "into gaps": lambda: comm.Sendrecv(plain, other, 0, two, other),
    "out of gaps": lambda: comm.Sendrecv(one, other, 0, plain, other),
    "Bcast": lambda: comm.Bcast(one),
    "Ibcast": lambda: comm.Ibcast(one).Wait(),
    "Alltoall": lambda: comm.Alltoall(one, two),
    "Allgather": lambda: comm.Allgather(one[: len(one) // comm.size], two),
    "Gatherv": lambda: comm.Gatherv(one[: len(one) // comm.size], two),
    "Alltoallw": lambda: comm.Alltoallw(*([a.base, counts, places, [rows] * comm.size] for a in (one, two))),
}


def peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


growth = {}
for name, call in CALLS.items():
    before = peak()
    call()
    growth[name] = peak() - before
rows.Free()
print(json.dumps(growth))
