"""`early_messages.py SCENE`: rank 1 sends rank 0 more than it has room for, for test_early_messages.py."""

import resource
import sys
import time
from pathlib import Path

import numpy as np
from harness.data import KIB, MIB, assert_same, noise

import ompi_py
from ompi_py import MPI

world, native, block = MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD), noise(MIB)


def usage(name):
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) * KIB


def most_kept():
    return ompi_py.stats()["engine"]["most_unexpected_bytes"]


def stream(count, size):
    incoming = np.empty(size, np.uint8)
    for number in range(count):
        message = block[number % KIB :][:size]
        if world.rank == 1:
            world.Send(message, 0)
        else:
            world.Recv(incoming, 1)
            assert incoming[0] == message[0] and incoming[-1] == message[-1]
    if world.rank == 0:
        assert_same(incoming, message)


def send_then_meet(meet, count, size):
    if world.rank == 1:
        stream(count, size)
    meet()
    if world.rank == 0:
        stream(count, size)


def returned():
    for count, size in ((3000, 60 * KIB), (400_000, 100)):
        before = usage("VmRSS")
        send_then_meet(world.Barrier, count, size)
        assert world.rank or (most_kept() > 100 * MIB and usage("VmRSS") - before < 60 * MIB)


def await_held_sender():
    """Python runs meanwhile, so the limit holds."""
    kept = -1
    while kept != most_kept() or kept < MIB:
        kept = most_kept()
        time.sleep(0.5)


def short_of_memory():
    world.Barrier()
    if world.rank == 0:
        resource.setrlimit(resource.RLIMIT_AS, (usage("VmSize") + 200 * MIB,) * 2)
    world.Barrier()
    if world.rank == 0:
        await_held_sender()
        assert np.ones(40 * MIB, np.uint8).all()
    stream(5000, 60 * KIB)


def poll_for_the_end():
    if world.rank == 1:
        world.Send(b"", 0, 1)
        return
    while not world.Iprobe(1, 1):
        pass
    world.Recv(bytearray(), 1, 1)


def poll_native_mpi():
    request = native.Ibarrier()
    while not request.Test():
        time.sleep(0.001)


def no_deadlock():
    """The limit is 4 MiB."""
    for meet in (world.Barrier, poll_for_the_end, poll_native_mpi, native.Barrier):
        send_then_meet(meet, 1900 if meet == native.Barrier else 8000, 4000)
        world.Barrier()


def held_while_computing():
    if world.rank == 0:
        await_held_sender()
        until = time.monotonic() + 3
        while time.monotonic() < until:
            pass
        assert most_kept() < 30 * MIB
    stream(2000, 60 * KIB)


globals()[sys.argv[1]]()
