"""How much shared memory a job touches."""

import re
from pathlib import Path

import numpy as np

from .impls import MpiJob
from .payload import WrongDataError, expect, pattern
from .timing import Options, Result, Results

# A page that n processes have touched adds 1/n of itself to each one's Pss, so the ranks' shares add up.
OUR_SHARE = re.compile(r"/(?:memfd:|dev/shm/)ompi-py-.*?^Pss: +(\d+) kB", re.MULTILINE | re.DOTALL)


def shared_memory(job: MpiJob, options: Options) -> Results:
    """Shared memory touched by the whole job, after each rank has sent to all others at once"""
    comm, ranks = job.comm, job.ranks
    others = [(job.rank + step) % ranks for step in range(1, ranks)]
    for size in options.sizes:
        source, incoming = pattern(size + ranks * ranks), np.empty(size, np.uint8)
        sends = [comm.Isend(source[job.rank * ranks + peer :][:size], peer) for peer in others]
        for peer in reversed(others):
            comm.Recv(incoming, peer)
            expect(f"the message from rank {peer}", incoming, source[peer * ranks + job.rank :][:size])
        job.mpi.Request.Waitall(sends)
        comm.Barrier()
        shares = OUR_SHARE.findall(Path("/proc/self/smaps").read_text())
        if not shares:
            raise WrongDataError("no segment of ours is mapped; only memfd and posix ones can be recognized")
        yield Result(size, {"mib": comm.allreduce(sum(map(int, shares))) / 1024})
