"""`others_go_on.py PACKAGE`: rank 0 catches the failure of rank 1."""

from start import rank, world

from ompi_py import PeerError

if rank == 1:
    raise KeyError("lost")
try:
    world.recv(source=1)
except PeerError:
    print("went on", world.Iprobe(1), flush=True)
