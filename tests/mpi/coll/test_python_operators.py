"""An operator of a nonblocking reduction runs on whichever thread is at hand, and disturbs none."""

import pytest
from harness import run_script

START = """
import signal, time
import mpi4py
mpi4py.rc.thread_level = {level!r}
import numpy as np
from ompi_py import MPI

comm, one, total = MPI.COMM_WORLD, np.ones(1), np.zeros(1)

def adding_after(action):
    def add(earlier, later, _):
        action()
        np.frombuffer(later)[...] += np.frombuffer(earlier)
    return MPI.Op.Create(add, commute=True)
"""


def run(script, ranks, level="multiple"):
    return run_script(START.format(level=level) + script, ranks).check().stdout


@pytest.mark.slow
def test_a_slow_one_on_our_thread_is_no_deadlock():
    script = """
request = comm.Ireduce(one, total, adding_after(lambda: time.sleep(5 * (comm.rank == 1))), 2)
if comm.rank == 1:
    time.sleep(0.5)
    comm.recv(source=2)
request.Wait()
if comm.rank == 2:
    for rank in (0, 1):
        comm.send(None, rank)
    print(total[0])
elif comm.rank == 0:
    comm.recv(source=2)
"""
    assert run(script, 3) == ["", "", "3.0\n"]


@pytest.mark.slow
def test_nor_is_one_inside_a_wait_after_a_rank_has_exited():
    script = """
pair = comm.Split(comm.rank == 1)
if comm.rank == 1:
    print(comm.recv(source=0))
else:
    time.sleep(comm.rank / 2)
    pair.Ireduce(one, total, adding_after(lambda: time.sleep(4)), 0).Wait()
if comm.rank == 0:
    comm.send(total[0], 1)
"""
    assert run(script, 3) == ["", "2.0\n", ""]


@pytest.mark.parametrize("level", ["funneled", "multiple"])
def test_it_is_applied_while_its_rank_is_inside_mpi(level):
    script = """
window = MPI.Win.Allocate(8, comm=comm)
time.sleep(0.3 * (comm.rank != 1))
request = comm.Iallreduce(one, total, adding_after(int))
if comm.rank != 1:
    request.Wait()
window.Fence()
request.Wait()
window.Free()
print(total[0])
"""
    assert run(script, 3, level) == ["3.0\n"] * 3


def test_what_a_signal_handler_raises_meanwhile_is_for_the_waiting_call():
    script = """
def alarm(*_):
    raise TimeoutError

signal.signal(signal.SIGALRM, alarm)
op = adding_after(lambda: signal.raise_signal(signal.SIGALRM))
time.sleep(0.3 * comm.rank)
request = comm.Ireduce(one, total, op, 0)
if comm.rank == 0:
    try:
        comm.recv(source=1)
    except TimeoutError:
        request.Wait()
        print(total[0])
else:
    request.Wait()
comm.Barrier()
"""
    assert run(script, 2) == ["2.0\n", ""]
