"""A rank's children leave the job alone. test_channel.py has the engine's own calls in a forked child."""

import pytest
from harness import run_script

CHILDREN = """
import multiprocessing, os, subprocess, sys
import numpy as np
world = MPI.COMM_WORLD
peer, words = 1 - world.rank, shmem.zeros(2, int)
spare, large = world.Dup(), shmem.ones(8 << 20, "u1")
pending = world.irecv(source=peer)
CALLS = {
    "Gatherv": lambda: world.Gatherv(words, np.zeros(4, int)),
    "Allgather": lambda: world.Allgather(MPI.IN_PLACE, np.zeros(1 << 20)),  # large enough to be native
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
    for name, text in zip(CALLS, pool.map(refusal, CALLS)):
        assert text.startswith(f"{name}()") and "this process is a forked child" in text, text
child = context.Process(target=use_symmetric_memory)
child.start()
child.join()
assert child.exitcode == 1
subprocess.run([sys.executable, "-c", "import ompi_py, oshmem_py"], check=True)

world.send("still here", peer)
shmem.barrier_all()
print(pending.wait(), shmem.g(words[:1], peer), large.all(), spare.allreduce(1))
"""


@pytest.mark.parametrize(
    ("first", "ranks_per_node"), [("", 1), ("import mpi4py.MPI", 2)], ids=["ours_first", "mpi4py_first"]
)
def test_children_cannot_communicate_but_share_the_symmetric_arrays(first, ranks_per_node):
    script = f"{first}\nfrom ompi_py import MPI\nfrom oshmem_py import shmem\n{CHILDREN}"
    result = run_script(script, mca={"ranks_per_node": ranks_per_node}).check()
    assert result.stdout == ["still here 2 True 2\n", "still here 1 True 2\n"]


@pytest.mark.parametrize("packages", [("ompi_py.MPI", "oshmem_py.shmem"), ("oshmem_py.shmem", "ompi_py.MPI")])
def test_a_child_can_neither_start_nor_end_anything(packages):
    script = f"""
        import importlib, os, sys
        import ompi_py, {packages[0]}
        from mpi4py.MPI import COMM_WORLD, Finalize
        if os.fork() == 0:
            for call in lambda: importlib.import_module({packages[1]!r}), ompi_py.install, Finalize:
                try:
                    call()
                except RuntimeError as error:
                    print("forked child" in str(error))
            raise KeyError("in the child")
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
        print(COMM_WORLD.allreduce(1))
    """
    assert run_script(script).check().stdout == ["True\nTrue\nTrue\n2\n"] * 2
