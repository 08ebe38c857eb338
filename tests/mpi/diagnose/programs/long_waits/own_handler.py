"""Waits for good, until its own handler of SIGUSR1 ends it."""

import signal
import sys

signal.signal(signal.SIGUSR1, lambda *_: sys.exit(print("own handler")))

from start import room, world

world.Recv(room)
