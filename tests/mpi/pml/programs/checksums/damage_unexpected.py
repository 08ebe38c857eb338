"""`damage_unexpected.py PROBE_FOLDER`: damages a message that waits for its receive."""

from harness.data import noise
from harness.started import rank, world
from probed import frame_probe, pml

import ompi_py

if rank == 0:
    world.Send(noise(1000), 1, 5)
else:
    while not frame_probe.damage_oldest_unexpected(pml):
        world.Probe(0)
try:
    world.Recv(bytearray(1000), 1 - rank)
except ompi_py.ChecksumError as error:
    print(error)
