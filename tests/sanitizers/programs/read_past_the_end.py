"""Sends more bytes than its buffer has."""

from ompi_py import MPI

short = bytearray(15)
overlong = MPI.buffer.fromaddress(MPI.buffer(short).address, 24)
MPI.COMM_WORLD.Sendrecv(overlong, 0, recvbuf=bytearray(24))
