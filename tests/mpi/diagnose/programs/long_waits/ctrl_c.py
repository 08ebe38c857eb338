"""Presses Ctrl-C in a receive and in a send."""

import signal
import threading
import time

import numpy as np
from harness.data import MIB, assert_same, noise
from start import expect, native, rank, room, world

import ompi_py


def interrupt(call, *arguments):
    def press_ctrl_c():
        while not is_under_way():
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def is_under_way():
        return ompi_py.stats()["engine"]["requests_in_use"] > before

    before = ompi_py.stats()["engine"]["requests_in_use"]
    threading.Thread(target=press_ctrl_c).start()
    return expect(KeyboardInterrupt, "", call, *arguments)


signal.signal(signal.SIGINT, signal.default_int_handler)
last = world.size - 1
if rank == 0:
    assert interrupt(world.Recv, room, last) == ""
    assert "It goes on" in interrupt(world.Send, noise(MIB), last)
    litter = [np.zeros(MIB, np.uint8) + 1 for _ in range(4)]
native.Barrier()
if rank == last:
    incoming = np.empty(MIB, np.uint8)
    world.Recv(incoming, 0)
    assert_same(incoming, noise(MIB))
    world.send("still there", 0)
if rank == 0:
    assert world.recv() == "still there"
