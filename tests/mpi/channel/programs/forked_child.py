"""Prints a forked child's status and errors, and what the parent received afterwards."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from harness.started import left, native, rank, right, world

from ompi_py import MPI
from oshmem_py import shmem

word, incoming = shmem.zeros(1, int), np.zeros(1, int)
request = world.Irecv(incoming, left)
calls = {
    "Send": lambda: world.Send(np.array([-1]), right),
    "Isend": lambda: world.Isend(np.array([-1]), right),
    "Recv": lambda: world.Recv(incoming, left),
    "Wait": request.Wait,
    "Barrier": world.Barrier,
    "Allreduce": lambda: world.Allreduce(MPI.IN_PLACE, incoming),
    "put": lambda: shmem.put(word, np.array([-1]), right),
    "atomic_add": lambda: shmem.atomic_add(word, -1, right),
    "barrier_all": shmem.barrier_all,
}
child = os.fork()
if child == 0:
    errors = dict.fromkeys(calls, "")
    for name, call in calls.items():
        try:
            call()
        except RuntimeError as error:
            errors[name] = str(error)
    Path(f"child-{rank}").write_text(json.dumps(errors))
    sys.exit()
status = os.waitpid(child, 0)[1]

native.Barrier()
world.Send(np.array([7]), right)
request.Wait()
shmem.atomic_add(word, 8, right)
shmem.barrier_all()
errors = json.loads(Path(f"child-{rank}").read_text())
print(json.dumps([status, int(incoming[0]), int(word[0]), errors]))
