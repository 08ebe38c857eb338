"""`damage_queue.py PROBE_FOLDER IN_SHAPE`: damages a packet's own words in the ring."""

import sys
import time
from pathlib import Path

import numpy as np
from harness.data import assert_same, noise
from harness.started import rank, world
from probed import frame_probe, pml

import ompi_py

if rank == 0:
    while not Path("invited").exists():
        time.sleep(0.01)
    world.Send(noise(1000), 1)
else:
    frame_probe.damage_next_packet(pml, 0, sys.argv[2] == "True", Path("invited").touch)
try:
    world.Recv(incoming := np.empty(1000, np.uint8), 1 - rank)
    assert_same(incoming, noise(1000))
    world.Send(incoming, 0) if rank else None
except ompi_py.ChecksumError as error:
    print(error)
