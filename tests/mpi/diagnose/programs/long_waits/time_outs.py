"""Rank 0 times out in every kind of wait, and then receives what it waited for."""

import numpy as np
from harness.data import MIB, assert_same, noise
from start import expect, native, rank, room, world

from ompi_py import MPI, WaitTimeout
from oshmem_py import shmem

long = noise(MIB)
if rank == 1:
    world.Send(room, 0, 8)
    native.Barrier()
    native.Barrier()
    world.Send(b"seven", 0, 7)
    world.Send(b"nine", 0, 9)
    incoming = np.empty_like(long)
    world.Recv(incoming, 0)
    assert_same(incoming, long)
    native.Barrier()
else:
    native.Barrier()
    while not world.Iprobe(1, 8):
        pass
    text = "rank 0 waits in Recv(source=1, tag=7); unreceived from rank 1: tag 8, 64 bytes"
    assert expect(TimeoutError, text, world.Recv, room, 1, 7) == f"{text} (wait_timeout=0.1 s)"
    expect(WaitTimeout, "waits in Probe(source=ANY_SOURCE, tag=7)", world.Probe, MPI.ANY_SOURCE, 7)
    nine = world.Irecv(bytearray(4), 1, 9)
    expect(WaitTimeout, "waits in Recv(source=1, tag=9)", nine.Wait)
    mixed = [nine, native.Irecv(room, 1)]
    expect(WaitTimeout, "waits in Recv(source=1, tag=9) or a native request", MPI.Request.Waitany, mixed)
    mixed[1].Cancel()
    text = expect(WaitTimeout, f"waits in Send(dest=1, tag=0) of {MIB} bytes", world.Send, long.copy(), 1)
    assert "It goes on, and keeps its buffer alive" in text
    litter = [np.zeros(MIB, np.uint8) + 1 for _ in range(4)]
    expect(WaitTimeout, "waits in a collective, for rank 1", world.Barrier)
    expect(MPI.Exception, "an earlier collective of this group failed or was interrupted", world.Barrier)
    expect(WaitTimeout, "waits in a collective, for rank 1", shmem.barrier_all)
    expect(RuntimeError, "an earlier collective of this group failed or was interrupted", shmem.barrier_all)
    native.Barrier()
    native.Barrier()
    while not (nine.Test() and world.Iprobe(1, 7)):  # The receive that timed out has not taken it.
        pass
