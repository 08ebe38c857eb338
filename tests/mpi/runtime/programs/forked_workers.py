"""`forked_workers.py FIRST`: forked children try to communicate, and use the symmetric arrays."""

import multiprocessing
import subprocess
import sys

import numpy as np

if sys.argv[1] == "mpi4py_first":
    import mpi4py.MPI  # noqa: F401
from ompi_py import MPI
from oshmem_py import shmem

world = MPI.COMM_WORLD
peer, words = 1 - world.rank, shmem.zeros(2, int)
spare, large = world.Dup(), shmem.ones(8 << 20, "u1")
pending = world.irecv(source=peer)
CALLS = {
    "Gatherv": lambda: world.Gatherv(words, np.zeros(4, int)),
    "Allgather": lambda: world.Allgather(MPI.IN_PLACE, np.zeros(1 << 20)),  # native between nodes
    "Ibarrier": lambda: world.Ibarrier(),
    "Barrier_init": lambda: world.Barrier_init(),
    "Dup": lambda: world.Dup(),
    "Free": lambda: spare.Free(),
    "Abort": lambda: world.Abort(3),
    "Finalize": lambda: MPI.Finalize(),
    "zeros": lambda: shmem.zeros(1),
    "free": lambda: shmem.free(large),
    "finalize": shmem.finalize,
    "global_exit": shmem.global_exit,
}


def refusal(name):
    try:
        CALLS[name]()
    except RuntimeError as error:
        return str(error)


def use_symmetric_memory():
    global large
    words[0] = world.rank + 1
    del large
    raise KeyError("in the child")


context = multiprocessing.get_context("fork")
with context.Pool(2) as pool:
    for name, text in zip(CALLS, pool.map(refusal, CALLS), strict=True):
        assert text.startswith(f"{name}()") and "this process is a forked child" in text, text
child = context.Process(target=use_symmetric_memory)
child.start()
child.join()
assert child.exitcode == 1
subprocess.run([sys.executable, "-c", "import ompi_py, oshmem_py"], check=True)

world.send("still here", peer)
shmem.barrier_all()
print(pending.wait(), shmem.g(words[:1], peer), large.all(), spare.allreduce(1))
