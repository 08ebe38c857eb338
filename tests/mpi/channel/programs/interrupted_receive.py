"""Interrupts a receive, and prints where the next message lands."""

import json
import signal

import numpy as np
from harness.observing import engine
from harness.started import left, native, right, world


def interrupt_once_posted(*_):
    if engine()["requests_in_use"]:
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.01)


signal.signal(signal.SIGALRM, interrupt_once_posted)
signal.setitimer(signal.ITIMER_REAL, 0.01)
abandoned, later, seen = np.zeros(1, int), np.zeros(1, int), {}
try:
    world.Recv(abandoned, left)
except KeyboardInterrupt:
    seen["requests"] = engine()["requests_in_use"]
native.Barrier()
world.Send(np.array([7]), right)
world.Recv(later, left)
print(json.dumps(seen | {"abandoned": int(abandoned[0]), "later": int(later[0])}))
