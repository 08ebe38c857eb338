"""Code that is built on mpi4py works under the runner, and its messages take our path."""

import sys
from pathlib import Path

import mpi4py
import pytest
from harness import launchers, run_python
from harness.extensions import compile_extension

SENT = """
import ompi_py

def sent(counter="messages_sent"):
    return sum(counts[counter] for counts in ompi_py.stats()["transports"].values())
"""
FUTURES = """
from mpi4py import futures

def square(number):
    return number * number

def swap(number):
    workers, before = futures.get_comm_workers(), sent()
    return workers.sendrecv(number, 1 - workers.rank), sent() - before

if __name__ == "__main__":
    with futures.{executor} as executor:
        if executor is not None:
            print(sum(executor.map(square, range(50))))
            print(list(executor.map(swap, [10, 20])))
            print(repr(executor.submit(square, None).exception())[:9])
"""
POOLS = {
    "MPICommExecutor": ([], "MPICommExecutor()", 3),
    "shared_pool": (["-m", "mpi4py.futures"], "MPIPoolExecutor(use_pkl5=True)", 3),
    "spawned_pool": ([], "MPIPoolExecutor(2, python_args=['-m', 'ompi_py'])", 1),
}
PKL5 = """
import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5
from harness.data import MIB, assert_same, noise

comm = pkl5.Intracomm(MPI.COMM_WORLD)
right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size

def parcel(rank):
    return [noise(MIB, rank), noise(100_000, rank), rank]

def check(got, rank):
    for part, expected in zip(got, parcel(rank), strict=True):
        assert_same(part, expected)

check(comm.sendrecv(parcel(comm.rank), right, source=left), left)
requests = [comm.isend(parcel(comm.rank), right), comm.issend(parcel(comm.rank), right)]
check(comm.recv(source=left), left)
check(comm.mprobe(left).irecv().wait(), left)
pkl5.Request.waitall(requests)
print(sent("bytes_sent") // MIB)
check(comm.bcast(parcel(comm.rank), 1), 1)
for rank, got in enumerate(comm.allgather(parcel(comm.rank))):
    check(got, rank)
"""
EXTENSION = """
import c_handles  # This is what imports mpi4py.MPI.
from mpi4py import MPI

world, incoming = MPI.COMM_WORLD, bytearray(1)
before, peer = sent(), 1 - world.rank
request = world.Irecv(incoming, peer)
c_handles.wrapped_anew(world).Send(bytes([world.rank + 5]), peer)
print(sent() - before, c_handles.total(world, world.rank + 1))
try:
    c_handles.wait(request)
except TypeError:
    request.Wait()
    print(incoming[0])
c_handles.wait(ompi_py.native(world).Ibarrier())
"""


@pytest.fixture
def run(tmp_path):
    def under_the_runner(text, ranks, *options, **job):
        (tmp_path / "script.py").write_text(SENT + text)
        return run_python(["-m", "ompi_py", *options, tmp_path / "script.py"], ranks, **job).check().stdout

    return under_the_runner


@pytest.mark.parametrize("pool", POOLS)
def test_futures(run, pool):
    options, executor, ranks = POOLS[pool]
    output = run(FUTURES.format(executor=executor), ranks, *options, launcher=launchers.able_to_spawn())
    total, swapped, failure = output[0].splitlines()
    assert (total, failure) == ("40425", "TypeError")
    assert [(number, messages > 0) for number, messages in eval(swapped)] == [(20, True), (10, True)]


def test_pkl5(run):
    assert run(PKL5, 3, mca={"ranks_per_node": 2}) == ["3\n"] * 3


def test_an_extension_that_cimports_mpi4py_gets_real_handles_and_refuses_our_requests(run, tmp_path):
    prefix = Path(sys.prefix)
    if not (prefix / "include" / "mpi.h").exists():
        pytest.skip("needs the headers of an MPI wheel")
    options = [f"-I{prefix}/include", f"-I{mpi4py.get_include()}", f"-L{prefix}/lib", "-lmpi"]
    options += ["-O0", f"-Wl,-rpath,{prefix}/lib"]
    compile_extension(Path(__file__).with_name("c_handles.pyx"), tmp_path / "c_handles.so", *options)
    assert run(EXTENSION, 2) == ["1 3\n6\n", "1 3\n5\n"]
