"""Drops a probed message while the pool of requests is full, and prints the size of the pool."""

import json

from harness.data import MIB, noise
from harness.observing import engine
from harness.started import native, rank, world

if rank == 0:
    world.Send(noise(MIB), 1, 9)
else:
    message = world.Mprobe(0, 9)
    requests = [world.Irecv(bytearray(), 0, 1) for _ in range(8)]
    del message
native.Barrier()
for index in range(8):
    requests[index].Wait() if rank else world.Send(b"", 1, 1)
print(json.dumps(engine()["request_pool_size"]))
