"""`probed_only.py ORDER`: the last rank finalizes with a message that it has only probed."""

from harness.data import MIB, noise
from start import last, rank, world

from ompi_py import MPI, PeerError

if rank == 0:
    try:
        world.Send(noise(MIB), last)
    except PeerError:
        print("told")
elif rank == last:
    kept = world.Mprobe(0)
    MPI.Finalize()
