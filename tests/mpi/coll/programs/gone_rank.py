"""`gone_rank.py PATH`: rank 0 exits, and rank 1 makes every collective and constructor so as to need it.

Each call has a communicator and a thread of its own, since it takes a moment to be sure of the loss.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness.collectives import forms
from harness.data import MIB
from harness.started import MPI, native, rank, size, world

from ompi_py import PeerError

GONE = 0


def on_buffers(name, form, count=1):
    def call(comm):
        tables = np.zeros((2, size + 2, count))
        root = GONE if name.startswith(("Bcast", "Scatter")) else rank
        forms.carry_out(comm, name, form, *forms.plain_arguments(comm, name, *tables, root))

    return call


def on_objects(name):
    options = {"root": rank} if name in ("gather", "reduce") else {}
    return lambda comm: getattr(comm, name)(*forms.object_arguments(comm, name, 1), **options)


CALLS = {
    **{
        forms.method_name(name, form): on_buffers(name, form)
        for name in forms.ON_BUFFERS
        for form in forms.FORMS
    },
    **{name: on_objects(name) for name in forms.ON_OBJECTS},
    **{
        f"a long {name}": on_buffers(name, "blocking", MIB // 8)
        for name in ("Bcast", "Allreduce", "Alltoall")
    },
    "Dup": lambda comm: comm.Dup(),
    "Clone": lambda comm: comm.Clone(),
    "Split": lambda comm: comm.Split(),
    "Split_type": lambda comm: comm.Split_type(MPI.COMM_TYPE_SHARED),
    "Create": lambda comm: comm.Create(comm.group),
    "Create_group": lambda comm: comm.Create_group(comm.group),
    "Create_cart": lambda comm: comm.Create_cart([size]),
    "Create_graph": lambda comm: comm.Create_graph([0] * size, []),
    "Create_dist_graph": lambda comm: comm.Create_dist_graph([], [], []),
    "Create_dist_graph_adjacent": lambda comm: comm.Create_dist_graph_adjacent([], []),
    "Create_intercomm": lambda comm: comm.Create_intercomm(0, world, 0),
    "Sub": lambda comm: comm.Sub([True]),
    "Idup": lambda comm: comm.Idup()[1].Wait(),
    "Idup in Waitall": lambda comm: MPI.Request.Waitall([comm.Idup()[1]]),
}
comms = {name: world.Create_cart([size], [True]) for name in CALLS}
if sys.argv[1] == "segments":
    for comm in comms.values():
        comm.Allreduce(MPI.IN_PLACE, np.zeros(4 * MIB, np.int8))
native.Barrier()
if rank == GONE:
    sys.exit()


def error_of(name):
    try:
        CALLS[name](comms[name])
    except PeerError as error:
        return str(error)
    return "nothing"


with ThreadPoolExecutor(len(CALLS)) as pool:
    for name, text in zip(CALLS, pool.map(error_of, CALLS), strict=True):
        assert text.startswith(f"rank {GONE} has exited, while rank {rank} waits"), (name, text)
print("done")
