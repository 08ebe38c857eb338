"""Runs into pml_free_list_max=8 in each kind of call, and prints the errors and what arrived."""

import json

import numpy as np
from harness.data import MIB, noise
from harness.observing import engine
from harness.started import left, native, right, world

from ompi_py import MPI

errors = {}


def refused(name, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except MPI.Exception as error:
        errors[name] = error.Get_error_class() == MPI.ERR_NO_MEM, str(error)


numbers, spare = np.arange(1, 31).reshape(30, 1), np.zeros(1, int)
first, second = np.zeros((2, 30, 1), int)

requests = [world.Irecv(first[index], left) for index in range(7)]
refused("Sendrecv", world.Sendrecv, spare, right, recvbuf=spare)  # It needs two.
requests.append(world.Irecv(first[7], left))
refused("Irecv", world.Irecv, spare)
refused("Isend", world.Isend, noise(MIB), right)
native.Barrier()
for number in numbers[:9]:
    world.Send(number, right)
MPI.Request.Waitall(requests)
world.Recv(first[8], left)
native.Barrier()

# The last message is stuck behind more unexpected ones than the pool holds.
for tag, number in enumerate(numbers):
    world.Send(number, right, tag)
refused("Recv", world.Recv, spare, left, 29)
for index in range(30):
    world.Recv(second[index], left)
pools = [engine()[name] for name in ("request_pool_size", "unexpected_pool_size")]
print(json.dumps([errors, first[:9, 0].tolist(), second[:, 0].tolist(), pools]))
