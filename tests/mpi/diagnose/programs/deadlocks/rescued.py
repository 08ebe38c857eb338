"""Both ranks receive first, until SIGUSR2 has a handler of rank 1's send."""

import signal

from harness.started import rank, world

if rank == 1:
    signal.signal(signal.SIGUSR2, lambda *_: world.send("rescued", 0))
    world.recv(source=0)
else:
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    print(world.recv(source=1))
    world.send(None, 1)
