"""Waits that look like a deadlock, and that a slow rank or another thread ends."""

import signal
import threading
import time

from start import expect, interrupt_a_wait, rank, room, world


def later(action, *arguments):
    time.sleep(1.7)
    action(*arguments)


if rank == 0:
    world.Recv(room, 1)
    world.Send(room, 1)
    world.Recv(room, 1)
else:
    # Its mailbox still shows this wait while it sleeps.
    signal.signal(signal.SIGALRM, interrupt_a_wait)
    signal.setitimer(signal.ITIMER_REAL, 0.7, 0.02)
    expect(KeyboardInterrupt, "", world.Recv, room, 0, 99)
    signal.setitimer(signal.ITIMER_REAL, 0)
    later(world.Send, room, 0)
    world.Recv(room, 0)
    threading.Thread(target=later, args=(world.Send, room, 1)).start()
    world.Recv(room, 1)
    world.Send(room, 0)
