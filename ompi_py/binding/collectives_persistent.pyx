"""mpi4py's persistent collectives."""

from ompi_py.binding.collective_calls cimport barrier, broadcast, combine, combine_and_scatter, move
from ompi_py.binding.communicator cimport Communicator
from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport PERSISTENT

from mpi4py import MPI


cdef int check_info(info) except -1:
    """We take no hints."""
    if not isinstance(info, MPI.Info):
        raise TypeError(f"info must be an MPI.Info, not {type(info).__name__}")
    return 0


def Barrier_init(Communicator comm, info=MPI.INFO_NULL):
    check_info(info)
    return barrier(comm, "Barrier_init", PERSISTENT)


def Bcast_init(Communicator comm, buf, int root=0, info=MPI.INFO_NULL):
    check_info(info)
    return broadcast(comm, "Bcast_init", PERSISTENT, buf, root)


def Gather_init(Communicator comm, sendbuf, recvbuf, int root=0, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Gather_init", kinds.GATHER, PERSISTENT, sendbuf, recvbuf, root)


def Gatherv_init(Communicator comm, sendbuf, recvbuf, int root=0, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Gatherv_init", kinds.GATHERV, PERSISTENT, sendbuf, recvbuf, root)


def Scatter_init(Communicator comm, sendbuf, recvbuf, int root=0, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Scatter_init", kinds.SCATTER, PERSISTENT, sendbuf, recvbuf, root)


def Scatterv_init(Communicator comm, sendbuf, recvbuf, int root=0, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Scatterv_init", kinds.SCATTERV, PERSISTENT, sendbuf, recvbuf, root)


def Allgather_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Allgather_init", kinds.ALLGATHER, PERSISTENT, sendbuf, recvbuf, 0)


def Allgatherv_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Allgatherv_init", kinds.ALLGATHERV, PERSISTENT, sendbuf, recvbuf, 0)


def Alltoall_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Alltoall_init", kinds.ALLTOALL, PERSISTENT, sendbuf, recvbuf, 0)


def Alltoallv_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Alltoallv_init", kinds.ALLTOALLV, PERSISTENT, sendbuf, recvbuf, 0)


def Alltoallw_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Alltoallw_init", kinds.ALLTOALLW, PERSISTENT, sendbuf, recvbuf, 0)


def Neighbor_allgather_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Neighbor_allgather_init", kinds.NEIGHBOR_ALLGATHER, PERSISTENT, sendbuf, recvbuf, 0)


def Neighbor_allgatherv_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Neighbor_allgatherv_init", kinds.NEIGHBOR_ALLGATHERV, PERSISTENT, sendbuf, recvbuf, 0)


def Neighbor_alltoall_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Neighbor_alltoall_init", kinds.NEIGHBOR_ALLTOALL, PERSISTENT, sendbuf, recvbuf, 0)


def Neighbor_alltoallv_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Neighbor_alltoallv_init", kinds.NEIGHBOR_ALLTOALLV, PERSISTENT, sendbuf, recvbuf, 0)


def Neighbor_alltoallw_init(Communicator comm, sendbuf, recvbuf, info=MPI.INFO_NULL):
    check_info(info)
    return move(comm, "Neighbor_alltoallw_init", kinds.NEIGHBOR_ALLTOALLW, PERSISTENT, sendbuf, recvbuf, 0)


def Reduce_init(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, int root=0, info=MPI.INFO_NULL):
    check_info(info)
    return combine(comm, "Reduce_init", kinds.REDUCE, PERSISTENT, sendbuf, recvbuf, op, root)


def Allreduce_init(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, info=MPI.INFO_NULL):
    check_info(info)
    return combine(comm, "Allreduce_init", kinds.ALLREDUCE, PERSISTENT, sendbuf, recvbuf, op, 0)


def Scan_init(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, info=MPI.INFO_NULL):
    check_info(info)
    return combine(comm, "Scan_init", kinds.SCAN, PERSISTENT, sendbuf, recvbuf, op, 0)


def Exscan_init(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, info=MPI.INFO_NULL):
    check_info(info)
    return combine(comm, "Exscan_init", kinds.EXSCAN, PERSISTENT, sendbuf, recvbuf, op, 0)


def Reduce_scatter_block_init(Communicator comm, sendbuf, recvbuf, op=MPI.SUM, info=MPI.INFO_NULL):
    check_info(info)
    return combine_and_scatter(
        comm, "Reduce_scatter_block_init", kinds.REDUCE_SCATTER_BLOCK, PERSISTENT, sendbuf, recvbuf, None, op
    )


def Reduce_scatter_init(Communicator comm, sendbuf, recvbuf, recvcounts=None, op=MPI.SUM, info=MPI.INFO_NULL):
    check_info(info)
    return combine_and_scatter(
        comm, "Reduce_scatter_init", kinds.REDUCE_SCATTER, PERSISTENT, sendbuf, recvbuf, recvcounts, op
    )
