"""Three pairs of ranks whose links lose every frame. Each rank prints the error that its call raised.

The first pair waits, the second polls, and in the third the sender's program ends at once.
"""

import time

import ompi_py
from ompi_py import MPI

world = MPI.COMM_WORLD
native = ompi_py.native(world)
pair, side = divmod(world.rank, 2)
peer = world.rank ^ 1
try:
    if pair == 0:
        world.sendrecv("lost", peer, source=peer)
    elif pair == 1:
        if side == 0:
            world.send("arrives, and is never acknowledged", peer)
        while not world.iprobe(peer, tag=1):
            time.sleep(0.001)
    elif side == 0:
        world.send("lost", peer)
    else:
        world.recv(source=peer)
except ompi_py.ChecksumError as error:
    print(error)
