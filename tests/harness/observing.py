"""For programs: what a rank can see of itself. Importing this starts nothing."""

from pathlib import Path

import ompi_py


def engine():
    return ompi_py.stats()["engine"]


def sent(counter="messages_sent"):
    return sum(counts[counter] for counts in ompi_py.stats()["transports"].values())


def carried(comm):
    """1 if our engine carries a message to oneself on the communicator, and 0 if MPI does."""
    before = ompi_py.stats()["transports"]["self"]["messages_sent"]
    comm.Sendrecv(b"x", comm.rank, recvbuf=bytearray(1), source=comm.rank)
    return ompi_py.stats()["transports"]["self"]["messages_sent"] - before


def mappings():
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, _, _, inode, *name = line.split(maxsplit=5)
        yield range(*(int(bound, 16) for bound in span.split("-"))), inode, "".join(name)
