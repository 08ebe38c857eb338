"""Rank 0 waits in every way for ranks that have exited."""

import sys
import threading

import numpy as np
from harness.data import MIB, assert_same, noise
from start import expect, native, rank, room, world

from ompi_py import MPI, PeerError
from oshmem_py import shmem

word, lock = shmem.array([rank]), shmem.new_lock()
reversed_world, pair = world.Split(0, -rank), world.Split(rank // 2)
if rank == 1:
    shmem.set_lock(lock)
    world.Send(noise(100), 0, 1)
    world.Isend(noise(MIB), 0, 2)
native.Barrier()
if rank:
    sys.exit()

waits = "has exited, while rank 0 waits in"
near_miss = "unreceived from rank 1: tag 1"
expect(PeerError, f"rank 1 {waits} Recv(source=1, tag=7); {near_miss}", world.Recv, room, 1, 7)
for tag, size in ((1, 100), (2, MIB)):
    incoming = np.empty(size, np.uint8)
    world.Recv(incoming, 1, tag)
    assert_same(incoming, noise(size))
expect(PeerError, f"rank 2 {waits} Recv(source=0, tag=ANY_TAG) [world rank 2]", reversed_world.recv, None, 0)
expect(PeerError, f"rank 1 {waits} Probe(source=1, tag=3)", world.Probe, 1, 3)
expect(PeerError, f"rank 1 {waits} Recv(source=ANY_SOURCE", pair.Recv, room)
expect(PeerError, f"rank 1 {waits} Send(dest=1, tag=4) of 64 bytes", world.Ssend, room, 1, 4)
expect(PeerError, f"rank 2 {waits} Send(dest=2, tag=0) of {MIB} bytes", world.Send, noise(MIB), 2)
requests = [world.Irecv(room, 1), world.Irecv(room, 2)]
expect(PeerError, "rank 1 has exited, rank 2 has exited, while", MPI.Request.Waitany, requests)
expect(PeerError, "rank 1 has exited", MPI.Request.Waitall, requests)
expect(PeerError, f"{waits} a collective", world.Barrier)
expect(PeerError, f"{waits} a collective", shmem.barrier_all)
expect(PeerError, f"{waits} a wait for a symmetric variable", shmem.wait_until, word, "==", 9)
expect(PeerError, f"rank 1 {waits} a wait for a lock", shmem.set_lock, lock)

# None of these is in vain.
assert shmem.atomic_fetch(word, 2) == 2
threading.Timer(0.5, world.Send, (b"late", 0, 5)).start()
assert MPI.Request.Waitany([*requests, world.Irecv(room, MPI.ANY_SOURCE, 5)]) == 2
print("done")
