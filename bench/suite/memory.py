"""How much memory a job touches beyond its own buffers."""

import re
from pathlib import Path

import numpy as np

from .impls import MpiJob
from .payload import WrongDataError, expect, pattern
from .timing import Options, Result, Results

# A page that n processes have touched adds 1/n of itself to each one's Pss, so the ranks' shares add up.
OUR_SHARE = re.compile(r"/(?:memfd:|dev/shm/)ompi-py-.*?^Pss: +(\d+) kB", re.MULTILINE | re.DOTALL)
RUN, STRIDE = 64, 72  # in float64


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


def datatype_memory(job: MpiJob, options: Options) -> Results:
    """Most memory that a rank takes on while rank 0 sends rank 1 a vector with runs of 512 B"""
    for size in options.sizes:
        runs = -(-size // (8 * RUN))
        grid, wanted = np.full((runs, STRIDE), -1.0), np.full((runs, STRIDE), -1.0)
        wanted[:, :RUN] = np.arange(runs * RUN).reshape(runs, RUN)
        if job.rank != 1:
            grid[...] = wanted
        vector = job.mpi.DOUBLE.Create_vector(runs, RUN, STRIDE).Commit()
        job.comm.Barrier()
        Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to the present size
        before = _peak_mib()
        if job.rank == 0:
            job.comm.Send([grid, 1, vector], 1)
        elif job.rank == 1:
            job.comm.Recv([grid, 1, vector], 0)
        extra = _peak_mib() - before
        vector.Free()
        expect("the grid", grid, wanted)
        yield Result(size, {"mib": job.largest(max(extra, 0))})


def _peak_mib() -> float:
    (kib,) = re.findall(r"^VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    return int(kib) / 1024
