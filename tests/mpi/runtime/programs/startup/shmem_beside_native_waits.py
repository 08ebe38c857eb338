"""Below THREAD_MULTIPLE, PE 0 waits in each kind of mpi4py call for PE 1, which first needs its engine."""

import importlib

import mpi4py
import numpy as np

mpi4py.rc.thread_level = "funneled"
MPI = importlib.import_module("ompi_py.MPI")
shmem = importlib.import_module("oshmem_py.shmem")
world, Request, status = MPI.COMM_WORLD, MPI.Request, MPI.Status()
word, long = shmem.zeros(1, int), np.zeros(1 << 17)


def send_object() -> None:
    world.send("object", 0, 3)


def send_buffer() -> None:
    world.Send(long, 0, 3)


def poll() -> object:
    request = world.irecv(source=1)
    while not (result := request.test())[0]:
        pass
    return result[1]


# What PE 0 calls, what that gives, and what PE 1 calls.
CALLS = (
    (world.Barrier, None, world.Barrier),
    (lambda: world.allreduce(1), 2, lambda: world.allreduce(1)),
    (lambda: world.Scan(MPI.IN_PLACE, long), None, lambda: world.Scan(MPI.IN_PLACE, long)),
    (lambda: world.Ssend(long, 1), None, lambda: world.Recv(long)),
    (lambda: world.ssend(1, dest=1), None, world.recv),
    (lambda: (world.Recv(long, status=status), status.tag), (None, 3), send_buffer),
    (lambda: world.recv(source=1), "object", send_object),
    (lambda: world.mprobe(1).recv(), "object", send_object),
    (lambda: world.sendrecv(0, 1), 1, lambda: world.sendrecv(1, 0)),
    (
        lambda: world.Sendrecv(b"", 1, recvbuf=long),
        None,
        lambda: world.Sendrecv(long, 0, recvbuf=bytearray()),
    ),
    (lambda: world.Irecv(long).Wait(), True, send_buffer),
    (lambda: Request.Waitall([world.Irecv(long)]), True, send_buffer),
    (lambda: Request.Waitany([Request(), world.Irecv(long)]), 1, send_buffer),
    (lambda: Request.Waitsome([world.Irecv(long)]), [0], send_buffer),
    (lambda: world.irecv().wait(), "object", send_object),
    (lambda: Request.waitall([world.irecv()]), ["object"], send_object),
    (lambda: Request.waitany([world.irecv()]), (0, "object"), send_object),
    (lambda: Request.waitsome([world.irecv()]), ([0], ["object"]), send_object),
    (poll, "object", send_object),
)
for number, (waiting, expected, answering) in enumerate(CALLS):
    shmem.barrier_all()
    if world.rank == 0:
        assert waiting() == expected, number
    else:
        for _ in range(3):  # PE 0 may still be in the barrier for the first.
            shmem.atomic_fetch_add(word, 1, 0)
        answering()
assert (Request.Waitany([]), Request.Waitsome([]), Request.waitsome([])) == (
    MPI.UNDEFINED,
    None,
    (None, None),
)
assert world.recv(source=MPI.PROC_NULL) is None
shmem.barrier_all()
print(word[0] == (3 * len(CALLS) if world.rank == 0 else 0))
