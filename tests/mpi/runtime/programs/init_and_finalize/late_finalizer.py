"""Frees and makes communicators in an object's finalizer, as the interpreter ends."""

from ompi_py import MPI


class Late:
    def __init__(self):
        self.world, self.pair = MPI.COMM_WORLD, MPI.COMM_WORLD.Dup()

    def __del__(self):
        self.pair.Barrier()
        self.pair.Free()
        alone = self.world.Split(self.world.rank)  # It is likely to get the same handle.
        alone.Sendrecv(b"%d" % self.world.rank, 0, recvbuf=(got := bytearray(1)))
        print(got.decode())


late = Late()
