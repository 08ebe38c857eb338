"""mpi4py's nonblocking collectives."""

from ompi_py.binding.collective_calls cimport barrier, broadcast, combine, combine_and_scatter, move
from ompi_py.binding.communicator cimport Communicator
from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport NONBLOCKING

from mpi4py import MPI


def Ibarrier(Communicator comm):
    return barrier(comm, "Ibarrier", NONBLOCKING)


def Ibcast(Communicator comm, buf, int root=0):
    return broadcast(comm, "Ibcast", NONBLOCKING, buf, root)


def Igather(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Igather", kinds.GATHER, NONBLOCKING, sendbuf, recvbuf, root)


def Igatherv(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Igatherv", kinds.GATHERV, NONBLOCKING, sendbuf, recvbuf, root)


def Iscatter(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Iscatter", kinds.SCATTER, NONBLOCKING, sendbuf, recvbuf, root)


def Iscatterv(Communicator comm, sendbuf, recvbuf, int root=0):
    return move(comm, "Iscatterv", kinds.SCATTERV, NONBLOCKING, sendbuf, recvbuf, root)


def Iallgather(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Iallgather", kinds.ALLGATHER, NONBLOCKING, sendbuf, recvbuf, 0)


def Iallgatherv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Iallgatherv", kinds.ALLGATHERV, NONBLOCKING, sendbuf, recvbuf, 0)


def Ialltoall(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ialltoall", kinds.ALLTOALL, NONBLOCKING, sendbuf, recvbuf, 0)


def Ialltoallv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ialltoallv", kinds.ALLTOALLV, NONBLOCKING, sendbuf, recvbuf, 0)


def Ialltoallw(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ialltoallw", kinds.ALLTOALLW, NONBLOCKING, sendbuf, recvbuf, 0)


def Ineighbor_allgather(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ineighbor_allgather", kinds.NEIGHBOR_ALLGATHER, NONBLOCKING, sendbuf, recvbuf, 0)


def Ineighbor_allgatherv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ineighbor_allgatherv", kinds.NEIGHBOR_ALLGATHERV, NONBLOCKING, sendbuf, recvbuf, 0)


def Ineighbor_alltoall(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ineighbor_alltoall", kinds.NEIGHBOR_ALLTOALL, NONBLOCKING, sendbuf, recvbuf, 0)


def Ineighbor_alltoallv(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ineighbor_alltoallv", kinds.NEIGHBOR_ALLTOALLV, NONBLOCKING, sendbuf, recvbuf, 0)


def Ineighbor_alltoallw(Communicator comm, sendbuf, recvbuf):
    return move(comm, "Ineighbor_alltoallw", kinds.NEIGHBOR_ALLTOALLW, NONBLOCKING, sendbuf, recvbuf, 0)


def Ireduce(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, int root=0):
    return combine(comm, "Ireduce", kinds.REDUCE, NONBLOCKING, sendbuf, recvbuf, op, root)


def Iallreduce(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine(comm, "Iallreduce", kinds.ALLREDUCE, NONBLOCKING, sendbuf, recvbuf, op, 0)


def Iscan(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine(comm, "Iscan", kinds.SCAN, NONBLOCKING, sendbuf, recvbuf, op, 0)


def Iexscan(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine(comm, "Iexscan", kinds.EXSCAN, NONBLOCKING, sendbuf, recvbuf, op, 0)


def Ireduce_scatter_block(Communicator comm, sendbuf, recvbuf, op=MPI.SUM):
    return combine_and_scatter(
        comm, "Ireduce_scatter_block", kinds.REDUCE_SCATTER_BLOCK, NONBLOCKING, sendbuf, recvbuf, None, op
    )


def Ireduce_scatter(Communicator comm, sendbuf, recvbuf, recvcounts=None, op=MPI.SUM):
    return combine_and_scatter(
        comm, "Ireduce_scatter", kinds.REDUCE_SCATTER, NONBLOCKING, sendbuf, recvbuf, recvcounts, op
    )
