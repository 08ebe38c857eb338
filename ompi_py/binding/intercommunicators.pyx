"""Accelerating a new intercommunicator, if all its ranks belong to this job and COMM_WORLD is accelerated.

Its two groups have no parent in common, so they confer over it. They first meet in our engine, where a group
that is in compiled code shows.
"""

from cpython.array cimport array
from libc.stdint cimport uint64_t

from ompi_py.binding.communicator cimport BRIDGE_CONTEXT, Communicator, enroll_intercomm, ours, world_ranks_of
from ompi_py.binding.constructors cimport construct, meet_among

import os
import zlib

from mpi4py import MPI

from ompi_py.binding.communicator import is_accelerated, remote_world_ranks_of
from ompi_py.binding.sleeping import Sleeper, wake_sleepers
from ompi_py.compat.mpi4py_futures import wake_on_messages
from ompi_py.compat.mpi4py_types import original


cdef uint64_t agree_on_context(comm, bint is_wanted) except? 0:
    """0 unless all want one. Each group hears only the other, so the second round tells it of its own."""
    cdef array least = array("q", [int.from_bytes(os.urandom(7), "little") + 1 if is_wanted else 0])
    cdef array heard = array("q", [0])
    for _ in range(2):
        original(MPI.Comm, "Allreduce")(comm, least, heard, MPI.MIN)
        least[0] = min(least[0], heard[0])
    return <uint64_t>least[0] << 2 | <uint64_t>1 << 63 if least[0] else 0


def adopt(str call, comm, bint is_wanted):
    cdef Communicator world = ours(MPI.COMM_WORLD)
    if world is None or not comm:
        return comm
    cdef array members = array("i", sorted([*world_ranks_of(comm), *remote_world_ranks_of(comm)]))
    if MPI.UNDEFINED in members:
        return comm
    meet_among(world, call, list(members), world.context + BRIDGE_CONTEXT, zlib.crc32(members) >> 1)
    cdef uint64_t context = agree_on_context(comm, is_wanted)
    if context:
        enroll_intercomm(comm, world, context)
        wake_on_messages(is_accelerated, Sleeper, wake_sleepers)
    return comm


def join(native, comm, *args, **kwargs):
    """What is made from a native communicator stays native."""
    cdef Communicator parent = ours(comm)
    return adopt(native.__name__, construct(parent, native, comm, args, kwargs), parent is not None)


def join_without_parent(native, cls, *args, **kwargs):
    return adopt(native.__name__, native(cls, *args, **kwargs), True)
