"""Prints the numbers of the messages that arrived wrong."""

import numpy as np
from harness.data import noise
from harness.started import native, rank, world

wrong = []
for number in range(100):
    message = noise(16000, number)
    if rank == 0:
        world.Send(message, 1)
    else:
        incoming = np.empty_like(message)
        world.Recv(incoming, 0)
        wrong += [number] * bool((incoming != message).any())
    native.Barrier()
print(wrong)
