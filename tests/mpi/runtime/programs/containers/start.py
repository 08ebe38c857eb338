"""Importing this starts MPI alone, so that a program can take rights or resources away before we start."""

import os
import resource
from pathlib import Path

import numpy as np
from harness.data import MIB, SHORT_AND_LONG, assert_same, noise
from harness.jobs import note_library_files
from mpi4py import MPI

import ompi_py

world = MPI.COMM_WORLD
rank, peer = world.rank, 1 - world.rank
note_library_files()
world.Dup().Split_type(MPI.COMM_TYPE_SHARED).allgather(noise(MIB))  # MPI takes what it needs for itself

kept = []


def use_both_packages():
    ompi_py.install()
    from oshmem_py import shmem

    for length in SHORT_AND_LONG:
        target, incoming = shmem.zeros(length, "u1"), np.empty(length, "u1")
        world.Sendrecv(noise(length, rank), peer, recvbuf=incoming)
        assert_same(incoming, noise(length, peer))
        shmem.put(target, incoming, peer)
        shmem.barrier_all()
        assert_same(target, noise(length, rank))
    stats = ompi_py.stats()
    print(stats["peers"][peer]["transport"], stats["engine"]["segment"])
    kept.append(target)


def leave_descriptors(short_ranks, spare):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    hoard = []
    try:
        while rank in short_ranks:
            hoard.append(os.dup(2))
    except OSError:
        for _ in range(spare):
            os.close(hoard.pop())


def leave_addresses():
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    if rank == 1:
        resource.setrlimit(resource.RLIMIT_AS, (used + 100 * MIB, resource.RLIM_INFINITY))
