"""`observe_effects.py LONG`: prints how each of many actions changes the engine's counters."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
from harness.data import assert_same, noise
from harness.observing import engine, mappings
from harness.started import left, native, rank, right, world

import ompi_py
from ompi_py import MPI

seen = {"wired_at_start": list(ompi_py.stats()["peers"]), "at_start": engine()}
LONG = int(sys.argv[1])


def counters():
    stats = ompi_py.stats()
    numbers = {name: value for name, value in stats["engine"].items() if isinstance(value, int)}
    return numbers | {"native_calls": sum(stats["native_calls"].values())}


def observe(name, action, *arguments):
    before = counters()
    native.Barrier()
    action(*arguments)
    native.Barrier()
    seen[name] = {counter: value - before[counter] for counter, value in counters().items()}
    native.Barrier()


def receive(length, tag=0):
    incoming = np.empty(length, np.uint8)
    world.Recv(incoming, 0, tag)
    assert_same(incoming, noise(length))


def send(length):
    world.Send(noise(length), 1) if rank == 0 else receive(length)


def send_unexpected(length, count=1):
    if rank == 0:
        for _ in range(count):
            world.Send(noise(length), 1)
        world.Send(b"", 1, tag=1)
    else:
        receive(0, tag=1)
        for _ in range(count):
            receive(length)


def send_while_busy():
    request = world.Isend(noise(LONG), 1) if rank == 0 else receive(LONG)
    native.Barrier()
    if rank == 0:
        request.Wait()


def post_receives(count):
    requests = [world.Irecv(bytearray(0), left) for _ in range(count)]
    native.Barrier()
    for _ in range(count):
        world.Send(b"", right)
    MPI.Request.Waitall(requests)


def flood_stopped_receiver():
    pid = native.bcast(os.getpid(), root=1)
    if rank == 1:
        for _ in range(100):
            receive(4096)
    else:
        # Its helper stops too. Had it stopped itself, MPI might not yet have passed on its broadcast.
        os.kill(pid, signal.SIGSTOP)
        threads = Path(f"/proc/{pid}/task")
        while not all("T (stopped)" in path.read_text() for path in threads.glob("*/status")):
            os.sched_yield()
        requests = [world.Isend(noise(4096), 1) for _ in range(100)]
        os.kill(pid, signal.SIGCONT)
        MPI.Request.Waitall(requests)


observe("11 receives", post_receives, 11)
observe("11 unexpected", send_unexpected, 8, 11)
for length in (128, 129, 1024, 1025, 2000):
    observe(f"unexpected {length}", send_unexpected, length)
for length in (4096, 4097, 65536, 65537, LONG):
    observe(f"send {length}", send, length)
observe("busy sender", send_while_busy)
observe("Barrier", world.Barrier)

incoming = np.empty(LONG, np.uint8)
world.Sendrecv(noise(LONG), rank, recvbuf=incoming, source=rank)
assert_same(incoming, noise(LONG))
seen["transports"] = [ompi_py.stats()["peers"][peer]["transport"] for peer in (rank, right)]
if seen["transports"][1] == "shm":
    flood_stopped_receiver()
seen["after_flood"] = engine()

from oshmem_py import shmem

word = shmem.zeros(1, int)
observe("put", lambda: (shmem.put(word, np.array([5]), right), shmem.quiet()))
observe("atomic", shmem.atomic_fetch_add, word, 2, right)
observe("barrier_all", shmem.barrier_all)
assert word[0] == 7
seen["heap_mapping"] = next(len(span) for span, _, _ in mappings() if word.ctypes.data in span)
print(json.dumps(seen))
