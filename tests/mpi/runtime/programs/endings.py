"""`endings.py SCENE [ARGUMENT]...`: ways in which a job comes to its end, for test_endings.py."""

import atexit
import contextlib
import ctypes
import itertools
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
from harness.jobs import note_library_files

import ompi_py
from ompi_py import MPI, PeerError

world, native = MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD)
rank, last, room = world.rank, world.size - 1, bytearray(8)
note_library_files()


def save(label, seconds=1.5):
    """A checkpoint, written by a loop whose stack always looks the same."""
    for _ in range(int(seconds / 0.05)):
        time.sleep(0.05)
    print(label)


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.01)


def expect_peer_error(call, *arguments):
    try:
        call(*arguments)
    except PeerError as error:
        assert f"rank {last} has failed" in str(error), error
    else:
        raise AssertionError(f"{call} did not raise")


def until(poll, *arguments):
    while not poll(*arguments):
        pass


def forever(call, *arguments):
    while True:
        call(*arguments)


def leave(way):
    if way == "finalize":
        try:
            raise OSError("the first cause")
        finally:
            MPI.Finalize()
    if way == "interrupt":
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.raise_signal(signal.SIGINT)
    if way == "raise":
        raise OSError("the first cause")
    raise SystemExit(int(way))


def everybody_saves():
    """Each takes longer than the grace time, but runs Python."""
    if rank == last:
        atexit.register(save, "exit handler")
        threading.Thread(target=save, args=["thread", 3]).start()
        try:
            leave("raise")
        finally:
            save("finally")
    elif rank == 0:
        try:
            world.Recv(room, last)
        finally:
            save("finally", 3)
    else:
        daemon = threading.Thread(target=save, args=["daemon", 12], daemon=True)
        daemon.start()
        daemon.join()


def saves_after_finalize():
    if rank == last:
        leave("raise")
    MPI.Finalize()
    save("saved", 2.5)


def exit_handlers_communicate():
    if rank == last:
        atexit.register(lambda: (time.sleep(0.3), world.send("last words", 0)))
        leave("raise")
    print(world.recv())


def keeps_its_tracer():
    lines = set()

    def trace(frame, event, _):
        lines.add(frame.f_code.co_name)
        return trace

    if rank == last:
        leave("raise")
    sys.settrace(trace)
    save("saved")
    lines.clear()
    await_file(".")
    print(sys.gettrace() is trace, "await_file" in lines)


def messages_learn(way):
    """Rank 1 is alive throughout, and could still send."""
    if rank == last:
        world.send("last words", 0, 1)
        leave(way)
    if rank == 1:
        await_file("learnt")
        world.send("survivor", 0, 2)
        return
    expect_peer_error(until, world.Iprobe, MPI.ANY_SOURCE, 7)
    expect_peer_error(world.Improbe, last, 7)
    expect_peer_error(world.Recv, room, MPI.ANY_SOURCE, 7)
    lost, alive = world.Irecv(room, last, 7), world.Irecv(room, 1, 7)
    for call in (lost.Test, lost.test, lost.Get_status):
        expect_peer_error(call)
    for name in ("Testall", "Testany", "testsome", "Waitany", "Waitsome", "Waitall"):
        expect_peer_error(getattr(MPI.Request, name), [alive, lost])
    expect_peer_error(world.Send, room, last)
    expect_peer_error(world.Isend(room, last).Wait)
    expect_peer_error(world.scatter, None, last)

    assert not world.Iprobe(1) and not alive.Test()
    assert world.Iprobe(MPI.ANY_SOURCE, 1) and world.recv(tag=1) == "last words"
    threading.Timer(1.5, Path("learnt").touch).start()
    threading.Thread(target=save, args=["meanwhile", 2]).start()
    print(world.recv(source=1))


def shmem_learns():
    from oshmem_py import shmem

    words, signal_, lock = shmem.full(2, 5), shmem.new_signal(), shmem.new_lock()
    word = words[:1]
    if rank == last:
        shmem.set_lock(lock)
    shmem.barrier_all()
    if rank == last:
        leave("raise")
    if rank == 1:
        await_file("learnt")
        return
    expect_peer_error(until, shmem.test, word, "==", 6)
    assert shmem.test(word, "==", 5)
    assert shmem.g(word, last) == 5  # It may still be saved.
    shmem.atomic_inc(words[1:], 1)
    expect_peer_error(shmem.test_any, words, "==", 6)
    expect_peer_error(shmem.wait_until, word, "==", 6)
    expect_peer_error(shmem.p, word, 1, last)
    expect_peer_error(shmem.atomic_inc, word, last)
    expect_peer_error(shmem.test_lock, lock)
    expect_peer_error(forever, shmem.g, word, last)
    expect_peer_error(forever, shmem.atomic_fetch, word, 1)
    expect_peer_error(forever, shmem.signal_fetch, signal_)
    print("learnt")
    Path("learnt").touch()


def polls_outlive_a_clean_exit():
    if rank == last:
        with contextlib.suppress(SystemExit):
            sys.exit(3)
        try:
            raise OSError("handled")
        except OSError:
            MPI.Finalize()
            with open("log", "w") as log:
                assert log.write("done")
        return
    with contextlib.suppress(PeerError):
        world.Recv(room, last)
    print(world.Iprobe(last), world.Iprobe(), world.Irecv(room, last).Test(), world.Send(room, last))


def wait_for_each_other(way):
    """None waits for the rank that leaves."""
    if rank == last:
        leave(way)
    if way != "0":
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    try:
        world.Recv(room, 1, 0) if rank == 0 else world.Send(np.zeros(1 << 20, "u1"), 0, 1)
    finally:
        print("unwound")


def exit_handler_waits_too():
    if rank == last:
        atexit.register(world.Barrier)
        leave("raise")
    world.Recv(room, last)


def listener_outlives_its_rank():
    def listen():
        while not world.iprobe(0):
            time.sleep(0.01)
        print(world.recv())

    if rank == last:
        threading.Thread(target=listen).start()
        leave("raise")
    try:
        world.Barrier()
    finally:
        world.send("stop", last)


def slow_peer_of_a_finally_clause():
    """The exception is caught, so this is a valid program."""
    if rank == 0:
        with contextlib.suppress(OSError):
            try:
                leave("raise")
            finally:
                world.Barrier()
        world.send("stop", 1)
    else:
        threading.Thread(target=lambda: print(world.recv())).start()
        time.sleep(3.5)
        world.Barrier()


def slow_survivor_after_a_clean_exit():
    if rank == 0:
        print(world.recv())
    elif rank == 1:
        time.sleep(3.5)
        world.send("late", 0)


def stuck(call):
    sys.stdout = open(1, "w")  # Buffered, which the harness's stream is not.
    print("buffered")
    if rank == last:
        leave("raise")
    if rank == 0:
        try:
            world.Recv(room, 1)
        finally:
            print("unwound")
    ticks = (time.sleep(0.05) for _ in itertools.count())
    threading.Thread(target=list, args=[ticks], daemon=True).start()
    if call == "holding_the_gil":
        ctypes.PyDLL(None).sleep(1000)
    native.Barrier()


def unwinds_through(call, others):
    from oshmem_py import shmem

    word, spare = shmem.zeros(1, int), shmem.zeros(1, int)
    waits = {
        "barrier": shmem.barrier_all,
        "wait": lambda: shmem.wait_until(word, "==", 1),
        "poll": lambda: until(shmem.test, word, "==", 1),
        "nothing": lambda: None,
    }
    try:
        try:
            leave("raise") if rank == last else waits[others]()
        finally:
            try:
                shmem.finalize() if call == "finalize" else shmem.free(spare)
            except MemoryError:  # Another handler lies between the call and the end of the clause.
                print("hidden")
    except (OSError, PeerError) as error:
        print(type(error).__name__)
    if others == "nothing":  # The job goes on.
        shmem.init()
        print(world.allreduce(shmem.g(shmem.full(1, 2), last)))
        shmem.finalize()


globals()[sys.argv[1]](*sys.argv[2:])
