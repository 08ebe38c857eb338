"""The helper runs none of the program's callbacks, and still serves peers. The argument names the package.

Rank 0 leaves MPI alone for a moment while each callback is due, which is when its helper would run it.
"""

import importlib
import sys
import threading
import time
from pathlib import Path

import numpy as np
from harness.absence import Absence

USES_SHMEM = sys.argv[1] == "oshmem_py"
shmem = importlib.import_module("oshmem_py.shmem" if USES_SHMEM else "ompi_py.MPI")
MPI = importlib.import_module("mpi4py.MPI")
world = MPI.COMM_WORLD
native = importlib.import_module("ompi_py").native(world)
word = shmem.full(1, 7) if USES_SHMEM else None
threads: list[str] = []


def note(*_: object) -> int:
    is_main = threading.current_thread() is threading.main_thread()
    threads.append("main" if is_main else Path("/proc/thread-self/comm").read_text().strip())
    return 1


def add(source: MPI.buffer, target: MPI.buffer, _: MPI.Datatype) -> None:
    note()
    np.frombuffer(target)[:] += np.frombuffer(source)


def leave_alone() -> None:
    time.sleep(0.03)


def check_threads(what: str, *others: str) -> None:
    ran_here = set(threads) <= {"main", *others}
    assert native.allreduce(len(threads)) > 0, what
    assert ran_here, what
    threads.clear()


def serve_peer_during(be_away) -> None:
    """Rank 1 needs an answer from rank 0's engine before it lets that rank come back."""
    if world.rank == 0:
        receive = MPI.REQUEST_NULL if USES_SHMEM else world.irecv(source=1)
        be_away(None)
        receive.wait()
    elif USES_SHMEM:
        be_away(lambda: shmem.atomic_fetch_add(word, 1, 0))
    else:
        be_away(lambda: world.ssend("answer me", 0))


def in_native_call(ask) -> None:
    if ask is not None:
        leave_alone()
        ask()
    native.Barrier()


def outside_mpi(ask) -> None:
    absence = Absence("absence", hold_gil=True)
    if ask is None:
        absence.stay_away()
    else:
        with absence.while_away():
            ask()


op, ones, total = MPI.Op.Create(add), np.ones(2), np.zeros(2)
REDUCTIONS = {
    "Reduce": (total,),
    "Allreduce": (total,),
    "Reduce_scatter_block": (total[:1],),
    "Reduce_scatter": (total[:1], [1, 1]),
    "Scan": (total,),
}
for name, arguments in REDUCTIONS.items():
    for comm, by_name in ((world, False), (native, True)):
        method = getattr(comm, f"I{name.lower()}")
        request = method(ones, *arguments, op=op) if by_name else method(ones, *arguments, op)
        leave_alone()
        request.Wait()
        check_threads(name, *["ompi-py-op"] * (comm is world))
    if MPI.Get_version() >= (4, 0) or MPI.get_vendor()[1] >= (5,):
        for comm in (world, native):
            request = getattr(comm, f"{name}_init")(ones, *arguments, op)
            request.Start()
            leave_alone()
            request.Wait()
            request.Free()
            check_threads(f"{name}_init", *["ompi-py-op"] * (comm is world))

for comm in (world, native):
    request = comm.Iallreduce(ones, total, op)
    serve_peer_during(in_native_call)
    request.Wait()
    assert list(total) == [2, 2]
    check_threads("beside a native call", *["ompi-py-op"] * (comm is world))

comm, datatype = native.Dup(), MPI.DOUBLE.Create_vector(1 << 15, 1, 2).Commit()
comm.Set_attr(MPI.Comm.Create_keyval(note, note), "value")
datatype.Set_attr(MPI.Datatype.Create_keyval(note, note), "value")
copy, request = comm.Idup()
leave_alone()
request.Wait()
check_threads("Idup")

spec = [np.ones(1 << 16), 1, datatype.Dup()]
check_threads("Dup of a datatype")
if world.rank == 1:
    leave_alone()
(copy.Irecv(spec, 1) if world.rank == 0 else copy.Isend(spec, 0)).Free()
spec[2].Free()
copy.Free()
leave_alone()
leave_alone()
while not native.allreduce(len(threads) == 2, MPI.LAND):
    pass
check_threads("attributes of what was freed while in use")

request = MPI.Grequest.Start(note, note, note)
request.Complete()
leave_alone()
request.Wait()
check_threads("generalized request")

serve_peer_during(outside_mpi)  # Nothing is due any more, so the helper polls again.
comm.Free()
datatype.Free()
