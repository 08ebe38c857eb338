"""Time our start-up beyond importing NumPy and starting mpi4py: mpiexec -n 2 python bench/startup.py

This stands apart from osu.py, and imports late, because a module loaded beforehand would not be counted.
"""

import importlib
import sys
import time

import numpy as np
from mpi4py import MPI


def main() -> None:
    if sys.argv[1:] not in ([], ["--json"]):
        raise SystemExit("usage: startup.py [--json]")
    world = MPI.COMM_WORLD
    world.Barrier()
    start = time.perf_counter()
    importlib.import_module("ompi_py.MPI")
    after_mpi = time.perf_counter()
    importlib.import_module("oshmem_py.shmem")
    after_both = time.perf_counter()

    slowest = np.empty(2)
    world.Allreduce(1e3 * (np.array([after_mpi, after_both]) - start), slowest, MPI.MAX)
    if world.Get_rank() != 0:
        return
    times = dict(zip(("MPI", "both"), slowest.tolist(), strict=True))
    if sys.argv[1:]:
        import json

        results = [{"case": case, "ms": ms} for case, ms in times.items()]
        print(json.dumps({"benchmark": "startup", "ranks": world.Get_size(), "results": results}))
    else:
        print(f"# startup: ompi_py.MPI, then oshmem_py.shmem too\n{'# Case':10}{'Time (ms)':>20}")
        for case, ms in times.items():
            print(f"{case:10}{ms:20.3f}")


if __name__ == "__main__":
    main()
