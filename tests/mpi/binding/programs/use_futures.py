"""`use_futures.py POOL`: tasks that compute, send and fail, in one of the pools of mpi4py.futures."""

import sys

from harness.observing import sent
from mpi4py import futures

POOLS = {
    "MPICommExecutor": futures.MPICommExecutor,
    "shared_pool": lambda: futures.MPIPoolExecutor(use_pkl5=True),
    "spawned_pool": lambda: futures.MPIPoolExecutor(2, python_args=["-m", "ompi_py"]),
}


def square(number):
    return number * number


def swap(number):
    workers, before = futures.get_comm_workers(), sent()
    return workers.sendrecv(number, 1 - workers.rank), sent() - before


if __name__ == "__main__":
    with POOLS[sys.argv[1]]() as executor:
        if executor is not None:
            print(sum(executor.map(square, range(50))))
            print(list(executor.map(swap, [10, 20])))
            print(repr(executor.submit(square, None).exception())[:9])
