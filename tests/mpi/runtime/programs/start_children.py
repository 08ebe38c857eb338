"""Usage: start_children.py MODULE[,MODULE]... WAY...

Imports the modules. The last rank then starts this program again in each way, and prints its job's size.
"""

import concurrent.futures
import importlib
import multiprocessing
import os
import shlex
import subprocess
import sys

from harness import launchers
from harness.jobs import note_library_files

AT_LAUNCH = dict(os.environ)
MODULES, *CHOSEN = sys.argv[1:]
AGAIN = [sys.executable, __file__, MODULES]

if __name__ == "__main__" and "older_fork_server" in CHOSEN:
    multiprocessing.set_forkserver_preload([])
    importlib.import_module("multiprocessing.forkserver").ensure_running()
for module in MODULES.split(","):
    importlib.import_module(module)
MPI = importlib.import_module("mpi4py.MPI")


def job_size():
    if shmem := sys.modules.get("oshmem_py.shmem"):
        assert shmem.g(shmem.full(1, shmem.n_pes()), 0) == MPI.COMM_WORLD.size
    assert not MPI.Comm.Get_parent()
    return MPI.COMM_WORLD.allreduce(1)


def size_from(command, **options):
    return int(subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout)


def in_process(method):
    context = multiprocessing.get_context(method)
    sizes = context.SimpleQueue()
    process = context.Process(target=put_size, args=(sizes,))
    process.start()
    process.join()
    assert process.exitcode == 0
    return sizes.get()


def put_size(sizes):
    note_library_files()  # A fork server's worker never finalizes MPI.
    sizes.put(job_size())


def in_pool():
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job_size).result()


def from_preloading_fork_server():
    """The workers are forks of a process in which MPI runs, so they can compute but not communicate."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(MODULES.split(","))
    process = context.Process(target=sys.exit, args=(7,))
    process.start()
    process.join()
    return process.exitcode


def by_shell():
    assert os.system(f"{shlex.join(AGAIN)} >size") == 0
    with open("size") as size:
        return int(size.read())


def from_spawned_rank():
    from mpi4py.futures import MPIPoolExecutor

    with MPIPoolExecutor(1, python_args=["-m", "ompi_py"], main=False) as pool:
        return int(pool.submit(subprocess.check_output, AGAIN).result())


def variables():
    """What a program can no longer read by name, and which of the rank's numbers a copy lacks."""
    numbers = [name for name in AT_LAUNCH if "RANK" in name or name == "SLURM_PROCID"]
    assert len(numbers) > 1
    lost = [name for name, value in AT_LAUNCH.items() if os.getenv(name) != value]
    lost += [name for name in numbers if name not in os.environ.copy()]
    for name in "PMI_FD", "PMI_PORT", "PMIX_NAMESPACE":
        assert os.environ.pop(name, None) == AT_LAUNCH.get(name) and name not in os.environ
    return lost


WAYS = {
    "pool": in_pool,
    "fork_server": lambda: in_process("forkserver"),
    "older_fork_server": lambda: in_process("forkserver"),
    "preloads": lambda: importlib.import_module("multiprocessing.forkserver")._forkserver._preload_modules,
    "preloading_fork_server": from_preloading_fork_server,
    "subprocess": lambda: size_from(AGAIN),
    "copied_environment": lambda: size_from(AGAIN, env={**os.environ, "ADDED": "1"}),
    "shell": by_shell,
    "grandchild": lambda: size_from([sys.executable, "-c", f"import os; os.system({shlex.join(AGAIN)!r})"]),
    "mpiexec": lambda: size_from([*launchers.shared_memory().command, "-n", "2", *AGAIN]),
    "spawned_rank": from_spawned_rank,
    "variables": variables,
}

if __name__ == "__main__":
    is_last = MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1
    if is_last:
        for way in CHOSEN:
            print(way, WAYS[way]())
    size = job_size()
    if is_last:
        print(size)
