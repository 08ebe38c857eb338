"""Passes objects with mpi4py's pkl5, and prints the MiB that our engine has sent."""

from harness.data import MIB, assert_same, noise
from harness.observing import sent
from mpi4py import MPI
from mpi4py.util import pkl5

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
