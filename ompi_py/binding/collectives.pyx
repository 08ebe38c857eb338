"""mpi4py's blocking collectives on buffers."""

from ompi_py.binding.collective_calls cimport barrier, broadcast, combine, combine_and_scatter, move
from ompi_py.binding.communicator cimport Communicator
from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport BLOCKING

from mpi4py import MPI


def Barrier(Communicator comm):
    return barrier(comm, "Barrier", BLOCKING)


def Bcast(Communicator comm, buf, int root=0):
    return broadcast(comm, "Bcast", BLOCKING, buf, root)


def Gather(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Gather", kinds.GATHER, BLOCKING, sendbuf, recvbuf, root)


def Gatherv(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Gatherv", kinds.GATHERV, BLOCKING, sendbuf, recvbuf, root)


def Scatter(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Scatter", kinds.SCATTER, BLOCKING, sendbuf, recvbuf, root)


def Scatterv(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Scatterv", kinds.SCATTERV, BLOCKING, sendbuf, recvbuf, root)


def Allgather(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Allgather", kinds.ALLGATHER, BLOCKING, sendbuf, recvbuf, 0)


def Allgatherv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Allgatherv", kinds.ALLGATHERV, BLOCKING, sendbuf, recvbuf, 0)


def Alltoall(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Alltoall", kinds.ALLTOALL, BLOCKING, sendbuf, recvbuf, 0)


def Alltoallv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Alltoallv", kinds.ALLTOALLV, BLOCKING, sendbuf, recvbuf, 0)


def Alltoallw(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Alltoallw", kinds.ALLTOALLW, BLOCKING, sendbuf, recvbuf, 0)


def Neighbor_allgather(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Neighbor_allgather", kinds.NEIGHBOR_ALLGATHER, BLOCKING, sendbuf, recvbuf, 0)


def Neighbor_allgatherv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Neighbor_allgatherv", kinds.NEIGHBOR_ALLGATHERV, BLOCKING, sendbuf, recvbuf, 0)


def Neighbor_alltoall(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Neighbor_alltoall", kinds.NEIGHBOR_ALLTOALL, BLOCKING, sendbuf, recvbuf, 0)


def Neighbor_alltoallv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Neighbor_alltoallv", kinds.NEIGHBOR_ALLTOALLV, BLOCKING, sendbuf, recvbuf, 0)


def Neighbor_alltoallw(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Neighbor_alltoallw", kinds.NEIGHBOR_ALLTOALLW, BLOCKING, sendbuf, recvbuf, 0)


def Reduce(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, int root=0):
    return combine(comm, "Reduce", kinds.REDUCE, BLOCKING, sendbuf, recvbuf, op, root)


def Allreduce(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine(comm, "Allreduce", kinds.ALLREDUCE, BLOCKING, sendbuf, recvbuf, op, 0)


def Scan(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine(comm, "Scan", kinds.SCAN, BLOCKING, sendbuf, recvbuf, op, 0)


def Exscan(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine(comm, "Exscan", kinds.EXSCAN, BLOCKING, sendbuf, recvbuf, op, 0)


def Reduce_scatter_block(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine_and_scatter(
        comm, "Reduce_scatter_block", kinds.REDUCE_SCATTER_BLOCK, BLOCKING, sendbuf, recvbuf, None, op
    )


def Reduce_scatter(Communicator comm, sendbuf, recvbuf, recvcounts=None, op=MPI.SUM):
    return combine_and_scatter(
        comm, "Reduce_scatter", kinds.REDUCE_SCATTER, BLOCKING, sendbuf, recvbuf, recvcounts, op
    )
