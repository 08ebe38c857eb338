"""Code that is built on mpi4py works under the runner, and its messages take our path."""

import sys
from pathlib import Path

import mpi4py
import pytest
from harness import launchers, run_python
from harness.extensions import compile_extension

PROGRAMS = Path(__file__).with_name("programs")
POOLS = {
    "MPICommExecutor": ([], 3),
    "shared_pool": (["-m", "mpi4py.futures"], 3),
    "spawned_pool": ([], 1),
}


def run(arguments, ranks, **options):
    return run_python(["-m", "ompi_py", *arguments], ranks, **options).check().stdout


@pytest.mark.parametrize("pool", POOLS)
def test_futures(pool):
    options, ranks = POOLS[pool]
    output = run([*options, PROGRAMS / "use_futures.py", pool], ranks, launcher=launchers.able_to_spawn())
    total, swapped, failure = output[0].splitlines()
    assert (total, failure) == ("40425", "TypeError")
    assert [(number, messages > 0) for number, messages in eval(swapped)] == [(20, True), (10, True)]


@pytest.mark.parametrize("mca", [{}, {"ranks_per_node": 1}], ids=str)
@pytest.mark.parametrize(("pool", "executors"), [("MPICommExecutor", 1), ("shared_pool", 2)])
def test_futures_are_woken_by_messages_and_tasks(pool, executors, mca):
    options, ranks = POOLS[pool]
    output = run([*options, PROGRAMS / "futures_without_sleep.py"], ranks, mca=mca)
    assert output[0] == "499500 -262144.0\n" * executors


def test_pkl5():
    assert run([PROGRAMS / "use_pkl5.py"], 3, mca={"ranks_per_node": 2}) == ["3\n"] * 3


def test_an_extension_that_cimports_mpi4py_gets_real_handles_and_refuses_our_requests(tmp_path):
    prefix = Path(sys.prefix)
    if not (prefix / "include" / "mpi.h").exists():
        pytest.skip("needs the headers of an MPI wheel")
    options = [f"-I{prefix}/include", f"-I{mpi4py.get_include()}", f"-L{prefix}/lib", "-lmpi"]
    options += ["-O0", f"-Wl,-rpath,{prefix}/lib"]
    compile_extension(Path(__file__).with_name("c_handles.pyx"), tmp_path / "c_handles.so", *options)
    assert run([PROGRAMS / "use_c_handles.py", tmp_path], 2) == ["1 3\n6\n", "1 3\n5\n"]
