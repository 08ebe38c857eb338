"""Jobs to profile and trace. The first argument names one of these functions, and the others go to it."""

import atexit
import ctypes
import os
import sys
import threading
import time

import numpy as np

if prefix := os.environ.pop("RUN_UNDER", "").split():
    os.execvp(prefix[0], [*prefix, *sys.orig_argv])

from ompi_py import MPI

world = MPI.COMM_WORLD
right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size


class SaysGoodbye:
    def __del__(self, comm=world):
        comm.allgather("goodbye")


def ends(way):
    """Rank 1 does so, while the others wait for it."""
    global survivor
    world.Barrier()
    if way == "finalize":
        MPI.Finalize()
    elif way == "handlers":
        atexit.register(world.bcast, None)
        survivor = SaysGoodbye()
    elif world.rank != 1:
        world.recv(source=1)
    else:
        time.sleep(0.3)
        if way == "raise":
            raise OSError("the cause")
        if way == "fatal_error":
            world.Set_errhandler(MPI.ERRORS_ARE_FATAL)
            world.Send(b"", world.size)
        sys.exit(3) if way == "exit" else world.Abort(3)


def stuck_with_the_gil():
    world.Barrier()
    if world.rank == 1:
        raise OSError("the cause")
    ctypes.PyDLL(None).sleep(600)


def aborts_in_a_thread(trace):
    world.Barrier()
    threading.Thread(target=world.Abort, args=[3], daemon=True).start()
    while not os.path.getsize(trace):
        time.sleep(0.001)
    print("still running", flush=True)


def forks():
    if os.fork() == 0:
        sys.exit()
    os.wait()
    world.Barrier()


def messages():
    """Of every protocol, and received in another order than they were sent."""
    sizes = 1, 5_000, 100_000
    sends = [world.Isend(np.zeros(size), right, tag) for tag, size in enumerate(sizes)]
    world.allreduce(0)
    for tag, size in reversed(list(enumerate(sizes))):
        world.Recv(np.empty(size), left, tag)
    MPI.Request.Waitall(sends)
    thread = threading.Thread(target=lambda: world.sendrecv("text", right, source=left), name='a "thread"\n')
    thread.start()
    thread.join()
    exec(compile("world.Barrier()", 'a\\"b\n\udcff.py', "exec"))


def one_sided():
    from oshmem_py import shmem

    array = shmem.zeros(100)
    if world.rank == 0:
        shmem.put(array, np.ones(100), 1)
        shmem.get(np.ones(10), array, 1)
    shmem.barrier_all()


def many_messages(count):
    for _ in range(int(count)):
        world.Sendrecv(np.zeros(1), right, recvbuf=np.empty(1), source=left)
    world.Barrier()


def holds_on(flag):
    print("started", flush=True)
    while not os.path.exists(flag):
        time.sleep(0.01)


def listens():
    """A thread waits all along, while the main one works."""
    listener = threading.Thread(target=lambda: world.recv(source=world.rank))
    listener.start()
    world.Barrier()
    time.sleep(0.1 + world.rank)
    world.Barrier()
    world.send(None, world.rank)
    listener.join()


def changes_folder():
    os.chdir("/")
    world.Barrier()


def spawns():
    child = MPI.COMM_SELF.Spawn(sys.executable, [__file__, "is_spawned"], 1)
    child.Barrier()
    child.Disconnect()


def is_spawned():
    parent = MPI.Comm.Get_parent()
    parent.Barrier()
    parent.Disconnect()


globals()[sys.argv[1]](*sys.argv[2:])
