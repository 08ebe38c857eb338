"""A buffer and an object of 2.1 GiB, where `int` counts and a single `process_vm_readv` both stop short."""

import re
from pathlib import Path

import pytest
from harness import Layout, run_script

SCRIPT = """
    import numpy as np
    from ompi_py import MPI

    world, words, step = MPI.COMM_WORLD, int(2.1 * 2**30) // 8, 1 << 16

    def check(incoming):
        assert len(incoming) == words
        for start in range(0, words, step):
            assert (incoming[start : start + step] == np.arange(start, min(start + step, words))).all(), start

    if world.rank == 0:
        outgoing = np.arange(words, dtype=np.int64)
        world.Send(outgoing.view(np.uint8), 1)
        request = world.isend(outgoing, 1)
        del outgoing
        request.wait()
    else:
        incoming, status = np.zeros(words, np.int64), MPI.Status()
        world.Recv(incoming.view(np.uint8), 0, status=status)
        check(incoming)
        del incoming
        check(world.irecv(source=0).wait())
        print(status.Get_count(MPI.INT64_T) == words)
"""


@pytest.mark.slow
@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1)], ids=str)
def test_it_arrives_whole(layout):
    available_kib = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    if available_kib < 9 << 20:
        pytest.skip("needs 9 GiB of free memory")
    assert run_script(SCRIPT, layout.ranks, mca=layout.mca, time_limit=180).check().stdout[1] == "True\n"
