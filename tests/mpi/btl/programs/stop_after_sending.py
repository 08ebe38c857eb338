"""Rank 1 stops once its sends have returned, in each way of sending, and rank 0 must still get them all.

A stopped rank sends no more than one that has called `os._exit`, and the launcher lets the job go on.
"""

import os
import signal

import numpy as np
from harness.data import assert_same, noise
from harness.stopping import await_stop

import ompi_py
from ompi_py import MPI

world = MPI.COMM_WORLD
native = ompi_py.native(world)
sender = native.bcast(os.getpid(), 1)


def send(messages: list[np.ndarray]) -> None:
    for message in messages:
        world.Send(message, 0)


def wait_for_each(messages: list[np.ndarray]) -> None:
    for message in messages:
        world.Isend(message, 0).Wait()


def start_all(messages: list[np.ndarray]) -> None:
    requests = [world.Send_init(message, 0) for message in messages]
    MPI.Prequest.Startall(requests)
    MPI.Request.Waitall(requests)


def receive(messages: list[np.ndarray]) -> None:
    for message in messages:
        world.Recv(message, 1)


def broadcast(messages: list[np.ndarray]) -> None:
    for message in messages:
        world.Bcast(message, 1)


for give, take in ((send, receive), (wait_for_each, receive), (start_all, receive), (broadcast, broadcast)):
    for size, count in ((8, 300), (1000, 100), (60_000, 20)):
        messages = [noise(size, number) for number in range(count)]
        native.Barrier()
        if world.rank == 1:
            give(messages)
            os.kill(os.getpid(), signal.SIGSTOP)
        else:
            landed = [np.empty_like(message) for message in messages]
            take(landed)
            assert_same(landed, messages)
            await_stop(sender)
            os.kill(sender, signal.SIGCONT)
