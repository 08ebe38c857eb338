"""One collective call of a program, with data that every order of reduction combines to the same bits."""

import numpy as np
from mpi4py import MPI

from harness.data import small_numbers
from harness.programs.parcels import digest, new_object


def with_buffers(comm, name, root, seed, count, code, op, in_place):
    if name == "Barrier":
        return comm.Barrier()
    is_root = comm.rank == root
    sent = small_numbers(count * (comm.size if name in ("Scatter", "Alltoall") else 1), code, seed, comm.rank)
    if name == "Bcast":
        comm.Bcast(sent, root)
        return digest(sent.tobytes())
    gathers = name in ("Gather", "Allgather")
    got = np.full(count * (comm.size if gathers or name == "Alltoall" else 1), 77, code)
    has_root = name in ("Reduce", "Gather", "Scatter")
    buffers = [sent, got]
    if in_place and name == "Scatter":
        buffers[1] = MPI.IN_PLACE if is_root else got
    elif in_place and (is_root or not has_root):
        got[comm.rank * count if gathers else 0 :][: sent.size] = sent
        buffers[0] = MPI.IN_PLACE
    options = {"root": root} if has_root else {}
    if name in ("Reduce", "Allreduce", "Scan"):
        options["op"] = op
    getattr(comm, name)(*buffers, **options)
    return digest(sent.tobytes()), digest(got.tobytes())


def with_objects(comm, name, root, seed, count):
    if name == "barrier":
        return comm.barrier()
    # Lists, whose sum shows the order in which a reduction has combined them.
    parts = comm.size if name in ("scatter", "alltoall") else 1
    sent = [new_object(count + comm.rank, seed, comm.rank, part) for part in range(parts)]
    options = {"root": root} if name in ("bcast", "reduce", "gather", "scatter") else {}
    return digest(repr(getattr(comm, name)(sent, **options)))
