"""Start-up and shutdown, whoever starts MPI and whoever ends it."""

import json
from pathlib import Path

import pytest
from harness import Layout, run_script

IMPORTS = {
    "mpi4py_first": "import mpi4py.MPI\nfrom ompi_py import MPI\nfrom oshmem_py import shmem\n",
    "mpi4py_last": "from oshmem_py import shmem\nfrom ompi_py import MPI\nimport mpi4py.MPI\n",
}
ENDINGS = {"exit": "", "by_hand": "MPI.Finalize()\n"}
PRELUDE = """
import time
from pathlib import Path
import numpy as np
from harness.data import EAGER_LIMIT, MIB, SHORT_AND_LONG, assert_same, noise
world = MPI.COMM_WORLD
rank, last = world.rank, world.size - 1
"""


@pytest.fixture(params=IMPORTS)
def start(request):
    return IMPORTS[request.param] + PRELUDE


@pytest.fixture(params=ENDINGS)
def ending(request):
    return ENDINGS[request.param]


def run(layout, *parts):
    return run_script("".join(parts), layout.ranks, mca=layout.mca).check()


def test_what_was_sent_just_before_the_end_still_arrives(layout, start, ending):
    body = """
sizes = [24] * 500 + [EAGER_LIMIT] * 3
word = shmem.zeros(1, int)
if rank == 0:
    for number, size in enumerate(sizes):
        world.Send(noise(size, number), last)
    world.Isend(noise(MIB, len(sizes)), last)
    shmem.put(word, np.array([7]), last)
    Path("leaving").touch()
elif rank == last:
    while not Path("leaving").exists():
        time.sleep(0.01)
    time.sleep(0.1)  # lets the sender get well into its shutdown
    for number, size in enumerate([*sizes, MIB]):
        incoming = np.empty(size, np.uint8)
        world.Recv(incoming, 0)
        assert_same(incoming, noise(size, number))
    shmem.wait_until(word, "==", 7)
    print("got it all")
"""
    assert run(layout, start, body, ending).stdout[-1] == "got it all\n"


def test_unmatched_calls_and_live_arrays_do_not_spoil_the_exit(layout, start, ending):
    body = """
alive = shmem.ones(1000)
peer = (rank + 1) % world.size
world.Send(noise(8), peer, 1)
requests = [world.Isend(noise(MIB), peer, 2), world.Irecv(bytearray(8), tag=3)]
"""
    result = run(layout, start, body, ending, "print('at the end')")
    assert result.stdout == ["at the end\n"] * layout.ranks
    assert not any("Traceback" in text or "Exception" in text for text in result.stderr), result


def test_a_message_that_was_probed_and_never_received_does_not_hold_its_sender(layout):
    body = """
from ompi_py import PeerError
if rank == 0:
    try:
        world.Send(noise(MIB), last)
    except PeerError:
        print("told")
elif rank == last:
    kept = world.Mprobe(0)
    MPI.Finalize()
"""
    assert run(layout, IMPORTS["mpi4py_last"], PRELUDE, body).stdout[0] == "told\n"


def test_the_helper_thread_is_gone_after_finalize(layout, start):
    body = """
PF_EXITING = 4  # A thread that has been joined stays listed for a moment, with this flag.

def is_live_helper(task):
    try:
        name, _, fields = (task / "stat").read_text().rpartition(")")
    except (FileNotFoundError, ProcessLookupError):
        return False
    return name.endswith("(ompi-py-helper") and not int(fields.split()[6]) & PF_EXITING

def helpers():
    return sum(map(is_live_helper, Path("/proc/self/task").iterdir()))

shmem.barrier_all()
before = helpers()
MPI.Finalize()
print(before, helpers())
"""
    assert run(layout, start, body).stdout == ["1 0\n"] * layout.ranks


@pytest.mark.parametrize("first", ["from mpi4py import MPI", ""], ids=["mpi4py_first", "without_mpi4py"])
def test_a_shmem_program_exits_with_live_arrays(layout, first):
    body = """
from oshmem_py import shmem
alive = shmem.full(3, shmem.my_pe())
view = alive[1:2]
print(shmem.atomic_fetch(view, shmem.n_pes() - 1))
"""
    assert run(layout, first, body).stdout == [f"{layout.ranks - 1}\n"] * layout.ranks


def test_messages_go_on_after_shmem_is_finalized(layout, start):
    body = """
word = shmem.zeros(1, int)
shmem.atomic_inc(word, 0)
shmem.barrier_all()
total = word.copy()
shmem.finalize()
world.Allreduce(MPI.IN_PLACE, total)
print(total[0])
"""
    assert run(layout, start, body).stdout == [f"{layout.ranks}\n"] * layout.ranks


@pytest.mark.parametrize("level", ["single", "funneled", "serialized"])
def test_lower_thread_levels(layout, level):
    settings = f"import mpi4py\nmpi4py.rc.thread_level = {level!r}\n"
    body = """
right, left = (rank + 1) % world.size, (rank - 1) % world.size
for size in SHORT_AND_LONG:
    incoming, target = np.empty(size, np.uint8), shmem.zeros(size, np.uint8)
    world.Sendrecv(noise(size, rank), right, recvbuf=incoming, source=left)
    assert_same(incoming, noise(size, left))
    shmem.put(target, noise(size, rank), right)
    shmem.barrier_all()
    assert_same(target, noise(size, left))
    shmem.get(incoming, target, right)
    assert_same(incoming, noise(size, rank))
    world.Barrier()
print(MPI.Query_thread() < MPI.THREAD_MULTIPLE)
"""
    assert run(layout, settings, IMPORTS["mpi4py_last"], PRELUDE, body).stdout == ["True\n"] * layout.ranks


def test_a_killed_job_leaves_no_segment(layout):
    script = """
        import json, os, signal
        from pathlib import Path
        from mpi4py import MPI
        from harness.jobs import note_library_files

        def shared_mappings():
            rows = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
            return {(row[4], row[5]) for row in rows if row[1].endswith("s") and len(row) == 6}

        native = MPI.COMM_WORLD.Dup()
        native.alltoall(range(native.size))
        before = shared_mappings()
        import ompi_py
        from oshmem_py import shmem
        ompi_py.install()
        arrays = [shmem.empty(40 << 20, "u1") for _ in range(2)]
        for peer in range(native.size):
            MPI.COMM_WORLD.Send(b"wired", peer)
        for peer in range(native.size):
            MPI.COMM_WORLD.Recv(bytearray(5), peer)
        print(json.dumps(sorted(shared_mappings() - before)))
        note_library_files()
        native.Barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    result = run_script(script, layout.ranks, mca=layout.mca)
    assert result.status != 0
    assert all(result.stdout), result
    segments = [segment for text in result.stdout for segment in json.loads(text)]
    assert segments
    system_v = [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    for number, name in segments:
        assert not (number in system_v if name.startswith("/SYSV") else Path(name).exists()), name


FINALIZE_FROM_C = """
import ctypes
if rank == 0:
    for _ in range(600):
        world.Send(bytes(EAGER_LIMIT), last)
else:
    world.Recv(bytearray(EAGER_LIMIT), 0)  # From here on the helper is busy in MPI.
if rank in BY_C:
    ctypes.CDLL(mpi4py.MPI.__file__).MPI_Finalize()
else:
    MPI.Finalize()
print(MPI.Is_finalized())
"""


@pytest.mark.unshared
@pytest.mark.parametrize("by_c", [(0, 1), (1,)], ids=["all", "one"])
def test_compiled_code_may_finalize_while_the_helper_is_in_mpi(start, by_c):
    result = run(Layout(2, ranks_per_node=1), start, f"BY_C = {by_c}", FINALIZE_FROM_C)
    assert result.stdout == ["True\n"] * 2


def test_a_finalizer_may_free_a_communicator_and_make_another():
    script = """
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
    """
    assert run_script(script).check().stdout == ["0\n", "1\n"]
