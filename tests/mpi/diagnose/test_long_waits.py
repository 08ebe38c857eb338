"""Waits that cannot end or may not go on: exited peers, time-outs, deadlocks, and asking a rank its state."""

import re
import signal
import subprocess
import time

import pytest
from harness import Job, Layout, run_script
from harness.extensions import CC
from harness.jobs import TIME_LIMIT

START = """\
import os, signal, sys, threading, time
from pathlib import Path
import numpy as np
import ompi_py
from harness.data import KIB, MIB, assert_same, noise
from ompi_py import MPI, PeerError, WaitTimeout
from ompi_py.diagnose.introspect import current_wait
from oshmem_py import shmem
world, native = MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD)
rank, room = world.rank, bytearray(64)

def expect(kind, words, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        text = " ".join([str(error), *getattr(error, "__notes__", [])])
        assert words in text, text
        return text
    raise AssertionError(f"{call} did not raise")

def interrupt_a_wait(*_):
    if current_wait():
        raise KeyboardInterrupt
"""
CHECKED = Layout(3, ranks_per_node=2, pml="csum")


def line_of(body, text):
    return (START + body).partition(text)[0].count("\n") + 1


@pytest.mark.parametrize("layout", [Layout(3), Layout(3, ranks_per_node=1), CHECKED], ids=str)
def test_every_wait_for_a_rank_that_has_exited_raises_and_what_it_sent_still_arrives(layout):
    body = """
word, lock = shmem.array([rank]), shmem.new_lock()
reversed_world, pair = world.Split(0, -rank), world.Split(rank // 2)
if rank == 1:
    shmem.set_lock(lock)
    world.Send(noise(100), 0, 1)
    world.Isend(noise(MIB), 0, 2)
native.Barrier()
if rank:
    sys.exit()

waits = "has exited, while rank 0 waits in"
near_miss = "unreceived from rank 1: tag 1"
expect(PeerError, f"rank 1 {waits} Recv(source=1, tag=7); {near_miss}", world.Recv, room, 1, 7)
for tag, size in ((1, 100), (2, MIB)):
    incoming = np.empty(size, np.uint8)
    world.Recv(incoming, 1, tag)
    assert_same(incoming, noise(size))
expect(PeerError, f"rank 2 {waits} Recv(source=0, tag=ANY_TAG) [world rank 2]", reversed_world.recv, None, 0)
expect(PeerError, f"rank 1 {waits} Probe(source=1, tag=3)", world.Probe, 1, 3)
expect(PeerError, f"rank 1 {waits} Recv(source=ANY_SOURCE", pair.Recv, room)
expect(PeerError, f"rank 1 {waits} Send(dest=1, tag=4) of 64 bytes", world.Ssend, room, 1, 4)
expect(PeerError, f"rank 2 {waits} Send(dest=2, tag=0) of {MIB} bytes", world.Send, noise(MIB), 2)
requests = [world.Irecv(room, 1), world.Irecv(room, 2)]
expect(PeerError, "rank 1 has exited, rank 2 has exited, while", MPI.Request.Waitany, requests)
expect(PeerError, "rank 1 has exited", MPI.Request.Waitall, requests)
expect(PeerError, f"{waits} a collective", world.Barrier)
expect(PeerError, f"{waits} a collective", shmem.barrier_all)
expect(PeerError, f"{waits} a wait for a symmetric variable", shmem.wait_until, word, "==", 9)
expect(PeerError, f"rank 1 {waits} a wait for a lock", shmem.set_lock, lock)

# None of these is in vain.
assert shmem.atomic_fetch(word, 2) == 2
threading.Timer(0.5, world.Send, (b"late", 0, 5)).start()
assert MPI.Request.Waitany([*requests, world.Irecv(room, MPI.ANY_SOURCE, 5)]) == 2
print("done")
"""
    assert run_script(START + body, layout.ranks, mca=layout.mca).check().stdout[0] == "done\n"


def test_an_exited_rank_that_is_slow_or_signalled_and_a_forked_child_are_waited_for():
    body = """
word, pids = shmem.zeros(1, int), native.allgather(os.getpid())
if rank == 1:
    world.Isend(noise(MIB), 0)
    sys.exit()
expect(PeerError, "rank 1 has exited", world.Recv, room, 1, 7)
os.kill(pids[1], signal.SIGUSR1)
os.kill(pids[1], signal.SIGSTOP)
if not os.fork():
    time.sleep(2)
    os.kill(pids[1], signal.SIGCONT)
    time.sleep(2)
    word[0] = 1
    os._exit(0)
incoming = np.empty(MIB, np.uint8)
world.Recv(incoming, 1)
assert_same(incoming, noise(MIB))
shmem.wait_until(word, "==", 1)
"""
    run_script(START + body, mca={"on_deadlock": "abort", "btl_shm_single_copy": "never"}).check()


def test_a_wait_for_a_killed_neighbour_raises():
    """The rank runs as a child of the process that the launcher watches, which outlives it."""
    shield = """
import os, time
if os.environ["ROLE"] == "victim" and os.fork():
    time.sleep(600)
"""
    body = """
if rank == 1:
    world.Send(b"last words", 0)
    os.kill(os.getpid(), signal.SIGKILL)
expect(PeerError, "rank 1 was killed, while rank 0 waits in Recv(source=1, tag=7)", world.Recv, room, 1, 7)
world.Recv(room, 1)
assert room.startswith(b"last words")
expect(PeerError, "rank 1 was killed", world.Recv, room)
expect(PeerError, "rank 1 was killed", world.Send, noise(MIB), 1)
shmem.barrier_all()
"""
    result = run_script(shield + START + body, rank_env={0: {"ROLE": ""}, 1: {"ROLE": "victim"}})
    assert result.status != 0
    assert "PeerError: rank 1 was killed, while rank 0 waits in a collective" in result.stderr[0], result


@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1, pml="csum")], ids=str)
def test_a_time_out_says_what_was_awaited_and_loses_nothing(layout):
    body = """
long = noise(MIB)
if rank == 1:
    world.Send(room, 0, 8)
    native.Barrier()
    native.Barrier()
    world.Send(b"seven", 0, 7)
    world.Send(b"nine", 0, 9)
    incoming = np.empty_like(long)
    world.Recv(incoming, 0)
    assert_same(incoming, long)
    native.Barrier()
else:
    native.Barrier()
    while not world.Iprobe(1, 8):
        pass
    text = "rank 0 waits in Recv(source=1, tag=7); unreceived from rank 1: tag 8, 64 bytes"
    assert expect(TimeoutError, text, world.Recv, room, 1, 7) == f"{text} (wait_timeout=0.1 s)"
    expect(WaitTimeout, "waits in Probe(source=ANY_SOURCE, tag=7)", world.Probe, MPI.ANY_SOURCE, 7)
    nine = world.Irecv(bytearray(4), 1, 9)
    expect(WaitTimeout, "waits in Recv(source=1, tag=9)", nine.Wait)
    mixed = [nine, native.Irecv(room, 1)]
    expect(WaitTimeout, "waits in Recv(source=1, tag=9) or a native request", MPI.Request.Waitany, mixed)
    mixed[1].Cancel()
    text = expect(WaitTimeout, f"waits in Send(dest=1, tag=0) of {MIB} bytes", world.Send, long.copy(), 1)
    assert "It goes on, and keeps its buffer alive" in text
    litter = [np.zeros(MIB, np.uint8) + 1 for _ in range(4)]
    expect(WaitTimeout, "waits in a collective, for rank 1", world.Barrier)
    expect(MPI.Exception, "an earlier collective of this group failed or was interrupted", world.Barrier)
    expect(WaitTimeout, "waits in a collective, for rank 1", shmem.barrier_all)
    expect(RuntimeError, "an earlier collective of this group failed or was interrupted", shmem.barrier_all)
    native.Barrier()
    native.Barrier()
    while not (nine.Test() and world.Iprobe(1, 7)):  # The receive that timed out has not taken it.
        pass
"""
    run_script(START + body, mca=layout.mca, rank_env={0: {"OMPI_PY_MCA_wait_timeout": "100 ms"}}).check()


@pytest.mark.parametrize(
    ("pml", "call"), [("ob1", "world.gather, rank"), ("csum", "world.Gatherv, room[:1], room[2:4]")]
)
def test_a_collective_made_of_messages_cannot_be_tried_again(pml, call):
    """It would take what the others send in their next call."""
    body = f"""
if rank == 0:
    expect(WaitTimeout, "rank 0 waits in a collective", {call})
    expect(MPI.Exception, "an earlier collective of this group failed or was interrupted", {call})
native.Barrier()
"""
    run_script(START + body, mca={"pml": pml}, rank_env={0: {"OMPI_PY_MCA_wait_timeout": "100 ms"}}).check()


def test_receives_that_keep_timing_out_lose_no_message():
    """Messages come at about the moment that the time runs out."""
    body = """
if rank == 1:
    number = 0
    while number < 400 or not Path("timed out").exists():
        time.sleep(0.002 + number % 20 * 1e-5)
        world.send(number, 0)
        number += 1
    world.send(-number, 0)
else:
    received, timeouts = [], 0
    while not received or received[-1] >= 0:
        try:
            received.append(world.recv(source=1))
        except WaitTimeout:
            timeouts += bool(received)
            if timeouts == 20:
                Path("timed out").touch()
    assert received[:-1] == list(range(-received[-1]))
"""
    run_script(START + body, rank_env={0: {"OMPI_PY_MCA_wait_timeout": 0.001}}).check()


def test_an_interrupted_atomic_and_a_lost_object_are_told_of():
    body = """
word, pids = shmem.zeros(1, int), native.allgather(os.getpid())
signal.signal(signal.SIGALRM, interrupt_a_wait)
if rank == 1:
    world.send("object", 0)
else:
    world.Probe(1)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    text = expect(KeyboardInterrupt, "It goes on", world.sendrecv, noise(MIB), 1, 0, None, 1)
    assert "the object that this call was receiving had matched already, and is lost" in text
    os.kill(pids[1], signal.SIGSTOP)
    while not all("stopped" in task.read_text() for task in Path(f"/proc/{pids[1]}/task").glob("*/status")):
        pass
    expect(KeyboardInterrupt, "It goes on", shmem.atomic_fetch_add, word, 1, 1)
    signal.setitimer(signal.ITIMER_REAL, 0)
    os.kill(pids[1], signal.SIGCONT)
    assert shmem.atomic_fetch(word, 1) == 1
native.Barrier()
"""
    run_script(START + body, mca={"ranks_per_node": 1}).check()


def test_ctrl_c_withdraws_a_receive_and_says_that_a_send_goes_on(layout):
    body = """
def interrupt(call, *arguments):
    def press_ctrl_c():
        while not is_under_way():
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = ompi_py.stats()["engine"]["requests_in_use"]
    is_under_way = lambda: ompi_py.stats()["engine"]["requests_in_use"] > before
    threading.Thread(target=press_ctrl_c).start()
    return expect(KeyboardInterrupt, "", call, *arguments)

signal.signal(signal.SIGINT, signal.default_int_handler)
last = world.size - 1
if rank == 0:
    assert interrupt(world.Recv, room, last) == ""
    assert "It goes on" in interrupt(world.Send, noise(MIB), last)
    litter = [np.zeros(MIB, np.uint8) + 1 for _ in range(4)]
native.Barrier()
if rank == last:
    incoming = np.empty(MIB, np.uint8)
    world.Recv(incoming, 0)
    assert_same(incoming, noise(MIB))
    world.send("still there", 0)
if rank == 0:
    assert world.recv() == "still there"
"""
    run_script(START + body, layout.ranks, mca=layout.mca).check()


DEADLOCK = """
word = shmem.zeros(1, int)
if rank == 0:
    world.Recv(room, 1, 7)
elif rank == 1:
    world.Send(room, 0, 8)
    world.Ssend(room, 2, 9)
elif rank == 2:
    shmem.wait_until(word, "==", 1)
elif rank == 3:
    world.Probe(0)
"""


@pytest.mark.parametrize("pml", ["ob1", "csum"])
def test_a_deadlock_gets_one_table_and_can_end_the_job(pml):
    result = run_script(START + DEADLOCK, 4, mca={"on_deadlock": "Abort", "pml": pml})
    assert result.status != 0
    assert "".join(result.stderr).count("deadlock: every rank is waiting") == 1
    rows = [re.split(r"\s{2,}", line.strip()) for line in result.stderr[0].splitlines()[2:6]]
    places = {rank: re.sub(r".*/", "", row.pop(2)) for rank, row in enumerate(rows)}
    assert rows == [
        ["0", "Recv(source=1, tag=7)", "unreceived from rank 1: tag 8, 64 bytes"],
        ["1", "Send(dest=2, tag=9) of 64 bytes"],
        ["2", "a wait for a symmetric variable", "unreceived from rank 1: tag 9, 64 bytes"],
        ["3", "Probe(source=0, tag=ANY_TAG)"],
    ]
    calls = ("world.Recv", "world.Ssend", "shmem.wait_until", "world.Probe")
    assert places == {rank: f"script.py:{line_of(DEADLOCK, call)}" for rank, call in enumerate(calls)}


def test_a_slow_rank_or_another_thread_is_no_deadlock():
    body = """
def later(action, *arguments):
    time.sleep(1.7)
    action(*arguments)

if rank == 0:
    world.Recv(room, 1)
    world.Send(room, 1)
    world.Recv(room, 1)
else:
    # Its poster from this wait stays up while it sleeps.
    signal.signal(signal.SIGALRM, interrupt_a_wait)
    signal.setitimer(signal.ITIMER_REAL, 0.7, 0.02)
    expect(KeyboardInterrupt, "", world.Recv, room, 0, 99)
    signal.setitimer(signal.ITIMER_REAL, 0)
    later(world.Send, room, 0)
    world.Recv(room, 0)
    threading.Thread(target=later, args=(world.Send, room, 1)).start()
    world.Recv(room, 1)
    world.Send(room, 0)
"""
    assert run_script(START + body, mca={"on_deadlock": "abort"}).check().stderr == ["", ""]


def test_a_running_thread_of_compiled_code_is_no_deadlock(tmp_path):
    source = """
        #include <pthread.h>
        #include <time.h>
        static void *work(void *word) {
            for (time_t end = time(0) + 3; time(0) < end;);
            return *(long *)word = 1, NULL;
        }
        void start(long *word) { pthread_t thread; pthread_create(&thread, 0, work, word); }
    """
    subprocess.run([*CC, "-xc", "-", "-o", tmp_path / "worker.so"], input=source, text=True, check=True)
    body = f"""
import ctypes
word = shmem.zeros(1, int)
ctypes.CDLL("{tmp_path}/worker.so").start(ctypes.c_void_p(word.ctypes.data))
shmem.wait_until(word, "==", 1)
"""
    run_script(START + body, 1, mca={"on_deadlock": "abort"}).check()


def await_text(job, name, text, meanwhile=lambda: None):
    until = time.monotonic() + TIME_LIMIT
    while text not in job.read(name):
        assert time.monotonic() < until, job.read(name)
        meanwhile()
        time.sleep(0.1)
    return job.read(name)


def test_sigusr1_shows_the_state_of_a_rank_that_waits_runs_or_is_in_native_mpi(tmp_path):
    body = """
if rank == 1:
    world.Send(room, 0, 8)
    pending = world.Irecv(room, 0, 5)
    print("ready")
    while not Path("go").exists(): time.sleep(0.01)
    print("in native MPI"); native.Recv(room, 0)
else:
    while not world.Iprobe(1): pass
    print("ready")
    world.Recv(room, 1, 7)
"""
    (tmp_path / "script.py").write_text(START + body)
    place = f"{tmp_path}/script.py"
    with Job([tmp_path / "script.py"], 2) as job:

        def ask():
            job.signal_ranks(signal.SIGUSR1)

        for name in ("0.out", "1.out"):
            await_text(job, name, "ready")
        state = await_text(job, "0.err", "rank 0 waits", ask)
        assert "rank 0 waits in Recv(source=1, tag=7); unreceived from rank 1: tag 8, 64 bytes; for " in state
        assert f"at {place}:{line_of(body, 'world.Recv(room, 1, 7)')}\n" in state
        state = await_text(job, "1.err", "pending: Recv(source=0, tag=5)", ask)
        assert "ompi-py: rank 1 is running, at " in state

        (job.folder / "go").touch()
        await_text(job, "1.out", "in native MPI")
        await_text(job, "1.err", f'{place}", line {line_of(body, "native.Recv")}', ask)
        assert "deadlock" not in job.read("0.err")


def test_by_default_a_deadlock_is_reported_once_and_the_programs_own_handler_is_kept(tmp_path):
    own = "import signal, sys\nsignal.signal(signal.SIGUSR1, lambda *_: sys.exit(print('own handler')))\n"
    (tmp_path / "script.py").write_text(own + START + "world.Recv(room)")
    with Job([tmp_path / "script.py"], 1) as job:
        await_text(job, "0.err", "Set on_deadlock=abort")
        time.sleep(1)  # Long enough for a second table.
        job.signal_ranks(signal.SIGUSR1)
        result = job.wait().check()
    assert result.stdout == ["own handler\n"]
    assert result.stderr[0].count("ompi-py:") == 1


@pytest.mark.parametrize("first", ["", "import mpi4py.MPI"], ids=["ours_first", "mpi4py_first"])
def test_sigusr1_looks_free_to_a_library_that_wants_it(first):
    body = """
assert signal.getsignal(signal.SIGUSR1) is signal.SIG_DFL
signal.raise_signal(signal.SIGUSR1)
assert signal.signal(signal.SIGUSR1, lambda *_: print("checkpoint")) is signal.SIG_DFL
signal.raise_signal(signal.SIGUSR1)
"""
    result = run_script(f"{first}\n{START}{body}", 1).check()
    assert result.stdout == ["checkpoint\n"] and result.stderr[0].count("rank 0 is running") == 1


@pytest.mark.parametrize(
    ("handler", "status", "words"),
    [
        ("pass", -signal.SIGUSR1, ""),
        ("faulthandler.unregister(signal.SIGUSR1)", -signal.SIGUSR1, ""),
        ("signal.signal(signal.SIGUSR1, lambda *_: print('own', file=log, flush=True))", 0, "own"),
        ("faulthandler.register(signal.SIGUSR1, log)", 0, "most recent call first"),
        ("libc.signal(signal.SIGUSR1, libc._exit)", int(signal.SIGUSR1), ""),
    ],
    ids=["none", "removed", "python", "faulthandler", "compiled"],
)
def test_a_forked_child_keeps_the_programs_handler_of_sigusr1_and_not_ours(handler, status, words):
    body = f"""
import ctypes, faulthandler
libc, log = ctypes.CDLL(None), open("log", "w")
{handler}
child = os.fork()
if child == 0:
    signal.raise_signal(signal.SIGUSR1)
    os._exit(0)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), Path("log").read_text())
"""
    result = run_script(START + body, 1).check()
    assert int(result.stdout[0].split()[0]) == status
    assert words in result.stdout[0]
    assert "most recent call first" not in result.stderr[0]


@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1), CHECKED], ids=str)
def test_past_the_limit_of_unexpected_data_messages_wait_at_the_sender_and_still_match(layout):
    body = """
last, count, block = world.size - 1, 2000, noise(MIB)
def message(number):
    return block[number : number + 60 * KIB]

if rank == 0:
    sends = [world.Isend(message(number), last, 0) for number in range(count)]
    world.Send(b"later", last, 1)
    assert not MPI.Request.Testall(sends)
elif rank == last:
    world.Recv(room, 0, 1)
    assert ompi_py.stats()["engine"]["most_unexpected_bytes"] < 30 * MIB  # Of 120.
native.Barrier()
if rank == 0:
    MPI.Request.Waitall(sends)
    world.Recv(room, last)
    world.Send(message(0), last)  # It is released, and completes without a receive again.
elif rank == last:
    incoming = np.empty(60 * KIB, np.uint8)
    for number in range(count):
        world.Recv(incoming, 0, 0)
        assert_same(incoming, message(number))
    assert ompi_py.stats()["engine"]["unexpected_bytes"] == 0
    world.Send(b"", 0)
native.Barrier()
"""
    run_script(START + body, layout.ranks, mca=layout.mca | {"pml_unexpected_total": "4M"}).check()
