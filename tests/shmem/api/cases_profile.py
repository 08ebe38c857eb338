"""OpenSHMEM's calls are in the profile, and work as they do without it."""

import inspect
import pickle
import time
import weakref
from collections import Counter

import numba
import numpy as np
import pytest
from harness import Layout

import ompi_py
from oshmem_py import shmem

LAYOUTS = [Layout(2, profile="on"), Layout(2, profile="on", ranks_per_node=1)]
OTHER = 1 - shmem.my_pe()


def totals(name):
    sums = Counter()
    for site in ompi_py.stats()["profile"]["sites"]:
        if site["file"] == __file__:
            sums[site["call"].removeprefix("shmem.")] += site[name]
    return sums


def test_each_kind_of_call_is_counted_once_with_its_bytes(symmetric):
    target, word = symmetric(np.zeros(10)), symmetric([0])
    calls, sizes = totals("calls"), totals("bytes")
    signal, lock = shmem.new_signal(), shmem.Lock()
    shmem.put(target, np.ones(10), OTHER, size=3)
    shmem.iget(np.ones(5), target, OTHER, sst=2)
    shmem.p(target[:1], 1.0, OTHER)
    shmem.g(target[:1], OTHER)
    shmem.atomic_fetch_inc(word, OTHER)
    shmem.atomic_add_at(word, [0, 0, 0], 1, OTHER)
    shmem.put_signal(target, np.ones(2), OTHER, signal, 1, shmem.SIGNAL_SET)
    shmem.remote(target, OTHER)[:4] += 1
    shmem.CTX_DEFAULT.quiet()
    with lock:
        pass
    shmem.TEAM_WORLD.sync()
    shmem.sum_reduce(target, target)
    shmem.del_signal(signal)
    lock.destroy()
    moved = {"put": 24, "iget": 40, "p": 8, "g": 8, "atomic_fetch_inc": 8, "atomic_add_at": 24}
    moved |= {"put_signal": 24, "remote": 64, "sum_reduce": 80}
    others = [
        "new_signal",
        "Ctx.quiet",
        "Lock.__enter__",
        "Lock.__exit__",
        "Team.sync",
        "del_signal",
        "Lock.destroy",
    ]
    assert totals("bytes") - sizes == moved
    assert totals("calls") - calls == dict.fromkeys([*moved, *others], 1) | {"remote": 2}
    assert not +totals("native_calls")


@pytest.mark.parametrize("call", ["wait_until", "barrier_all"])
def test_waiting_for_a_late_pe_is_told_apart(symmetric, call):
    flag = symmetric([0])
    late, moving = totals("late_peer_seconds"), totals("moving_seconds")
    if shmem.my_pe() == 1:
        time.sleep(0.4)
        shmem.p(flag, 1, 0)
    elif call == "wait_until":
        shmem.wait_until(flag, shmem.CMP_EQ, 1)
    shmem.barrier_all()
    if shmem.my_pe() == 0:
        assert (totals("late_peer_seconds") - late)[call] > (totals("moving_seconds") - moving)[call]


def test_polling_a_lock_that_is_held_is_waiting():
    lock = shmem.new_lock()
    if shmem.my_pe() == 0:
        shmem.set_lock(lock)
    shmem.barrier_all()
    if shmem.my_pe() == 1:
        assert shmem.test_lock(lock)
        assert totals("late_peer_seconds")["test_lock"] > 0 == round(totals("moving_seconds")["test_lock"], 9)
    shmem.barrier_all()
    if shmem.my_pe() == 0:
        shmem.clear_lock(lock)
    shmem.del_lock(lock)


def test_a_get_waits_for_no_late_peer(symmetric):
    shmem.get(np.empty(1000), symmetric(np.zeros(1000)), OTHER)
    shmem.barrier_all()
    assert totals("late_peer_seconds")["get"] == 0 < totals("moving_seconds")["get"]


def test_numba_still_compiles_the_calls(symmetric):
    put = shmem.put

    @numba.njit
    def exchange(target, source, pe):
        put(target, source, pe)
        shmem.barrier_all()

    target = symmetric(np.zeros(3))
    exchange(target, np.full(3, 7.0), OTHER)
    assert target.tolist() == [7, 7, 7]


def test_measured_functions_still_look_like_functions():
    class Holder:
        quiet = shmem.quiet

    Holder().quiet()
    assert list(inspect.signature(shmem.put).parameters)[:3] == ["target", "source", "pe"]
    assert (shmem.put.__name__, shmem.put.__doc__[:4]) == ("put", "Copy")
    assert pickle.loads(pickle.dumps(shmem.n_pes))() == 2
    pickle.loads(pickle.dumps(shmem.quiet))()
    assert pickle.loads(pickle.dumps(shmem.zeros)).__name__ == "zeros"
    assert weakref.ref(shmem.put)() is shmem.put
