"""Exchanges messages until the link fails, and prints the error."""

from harness.data import noise
from harness.started import rank, world

import ompi_py

try:
    while True:
        world.Sendrecv(noise(100), 1 - rank, recvbuf=bytearray(100))
except ompi_py.ChecksumError as error:
    print(error)
