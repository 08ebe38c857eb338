"""Teams and contexts: who is in them, how they number their PEs, and that they give back what they take."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import FOUR_LAYOUTS, Layout
from harness.data import assert_same

import ompi_py
from ompi_py import MPI
from oshmem_py import shmem

LAYOUTS = (*FOUR_LAYOUTS, Layout(3, scoll="mpi"))
ME, PES = shmem.my_pe(), shmem.n_pes()
WORLD = shmem.TEAM_WORLD


def assert_members(team, pes):
    __tracebackhide__ = True
    pes = list(pes)
    assert bool(team) == (ME in pes)
    if not team:
        assert team == shmem.TEAM_INVALID
        return
    assert (team.my_pe(), team.n_pes()) == (pes.index(ME), len(pes))
    assert [team.translate_pe(member) for member in range(len(pes))] == pes
    assert [WORLD.translate_pe(pe, team) for pe in pes] == list(range(len(pes)))
    assert team.translate_pe() == ME
    assert team.comm.allgather(ME) == pes


def test_the_predefined_teams(layout):
    assert_members(WORLD, range(PES))
    assert_members(shmem.TEAM_SHARED, [pe for pe in range(PES) if layout.node_of(pe) == layout.node_of(ME)])
    assert shmem.TEAM_SHARED != WORLD
    assert WORLD.get_config() == shmem.TEAM_INVALID.get_config() == {"num_contexts": 0}


def test_strided_splits():
    last = PES - 1
    for arguments, pes in (
        ((), range(PES)),
        ((last // 2, 2), range(last // 2, PES, 2)),
        ((last, -2), range(last, -1, -2)),
        ((last, 0), [last]),
        ((np.intc(0), 2**70, 1), [0]),
        ((0, 1, (PES + 1) // 2), range((PES + 1) // 2)),
    ):
        with WORLD.split_strided(*arguments) as team:
            assert_members(team, pes)
        assert not team


def test_rows_and_columns():
    for width in (1, 2, 3, PES + 4):
        row, column = WORLD.split_2d(width, {"num_contexts": ME // width}, yaxis_config={"NUM_CONTEXTS": 7})
        with row, column:
            assert_members(row, [pe for pe in range(PES) if pe // width == ME // width])
            assert_members(column, [pe for pe in range(PES) if pe % width == ME % width])
            assert [team.get_config()["num_contexts"] for team in (row, column)] == [ME // width, 7]


def test_a_team_splits_without_the_others_and_outlives_its_parent():
    with WORLD.split_strided(PES - 1, -2, config={"num_contexts": 1}, Num_Contexts=2) as parent:
        if not parent:
            return
        assert parent.get_config() == {"num_contexts": 2}
        child = parent.split_strided(parent.n_pes() - 1, -1)
    with child:
        assert_members(child, range((PES - 1) % 2, PES, 2))
        child.sync()


def test_a_bad_split_fails_on_every_pe_and_the_parent_goes_on():
    for arguments in ((PES,), (-1,), (0, 1, PES + 1), (0, 1, 0), (0, 0, 2), (0, -1, 2)):
        with pytest.raises(RuntimeError, match=rf"^Team.split_strided\(\) on PE {ME}: start .* distinct PEs"):
            WORLD.split_strided(*arguments)
    with pytest.raises(RuntimeError, match="xrange is 0"):
        WORLD.split_2d(0)
    with pytest.raises(RuntimeError, match="the team is invalid"):
        shmem.TEAM_INVALID.split_strided()
    error, problem = (TypeError, "unknown setting 'colour'") if ME == 0 else (RuntimeError, "PE 0 passed bad")
    with pytest.raises(error, match=problem):
        WORLD.split_strided(**({"colour": 1} if ME == 0 else {}))
    if PES > 1:
        with pytest.raises(RuntimeError, match="asked for other teams"):
            WORLD.split_strided(ME)
    with WORLD.split_strided() as team:
        assert_members(team, range(PES))


@pytest.mark.min_ranks(2)
def test_a_pe_outside_a_team_has_no_number_in_it():
    row, column = WORLD.split_2d(1)
    with row, column:
        for arguments in (((ME + 1) % PES, row), (PES, row), (-1,), (0, shmem.TEAM_INVALID)):
            with pytest.raises(RuntimeError, match=rf"^Team.translate_pe\(\) on PE {ME}: "):
                WORLD.translate_pe(*arguments)


def test_handles_compare_by_what_they_name():
    team, ctx = WORLD.split_strided(), shmem.Ctx.create(shmem.CTX_SERIALIZED | shmem.CTX_NOSTORE)
    for kind, made, predefined in ((shmem.Team, team, WORLD), (shmem.Ctx, ctx, shmem.CTX_DEFAULT)):
        copy, alias = kind(made), kind(predefined)
        assert made == copy != predefined == alias != kind() == kind(None) != 0
        with pytest.raises(TypeError):
            hash(made)
        with pytest.raises(TypeError):
            kind(1)
        for handle in (made, made, alias, predefined):
            handle.destroy()
        assert list(map(bool, (made, copy, alias, predefined))) == [False, True, False, True]
        copy.destroy()
    assert shmem.TEAM_INVALID != shmem.CTX_INVALID
    assert shmem.CTX_DEFAULT.get_team() == WORLD
    WORLD.sync()
    for call in (team.my_pe, team.n_pes, team.create_ctx, ctx.get_team, lambda: team.comm):
        with pytest.raises(RuntimeError, match="invalid"):
            call()
    for call in (ctx.fence, ctx.quiet, ctx.session_start, ctx.session_stop, lambda: ctx.pe_quiet([99])):
        assert call() is None


def test_every_pe_on_a_context_is_a_number_in_its_team(symmetric):
    words, flag = symmetric(np.zeros((8, 1), int)), shmem.new_signal()
    own, fetched = symmetric([ME]), np.zeros((5, 1), int)
    with WORLD.split_strided(PES - 1, -1) as team, team.create_ctx() as ctx:
        assert ctx.get_team() == team
        mirror = PES - 1 - ME  # What our own number means in this team.
        ctx.session_start(shmem.SESSION_BATCH, total_ops=20)
        shmem.put(words[0], own, ME, ctx=ctx)
        shmem.put_nbi(words[1], own, ME, ctx=ctx)
        shmem.iput(words[2], own, ME, ctx=ctx)
        shmem.ibput(words[3], own, ME, 1, 1, 1, ctx=ctx)
        shmem.p(words[4], ME, ME, ctx)
        shmem.atomic_add(words[5], ME, ME, ctx)
        shmem.atomic_op(words[6], ME, "set", ME, ctx)
        shmem.put_signal(words[7], own, ME, flag, 100, shmem.SIGNAL_ADD, ctx=ctx)
        shmem.signal_add(flag, ME, ME, ctx)
        shmem.get(fetched[0], own, ME, ctx=ctx)
        shmem.get_nbi(fetched[1], own, ME, ctx=ctx)
        shmem.iget(fetched[2], own, ME, ctx=ctx)
        shmem.atomic_fetch_nbi(fetched[3], own, ME, ctx)
        fetched[4] = shmem.g(own, ME, ctx)
        ctx.session_stop()
    shmem.sync_all()  # Destroying the context has completed it all.
    assert {*words.flat, *fetched.flat, flag[0] - 100} == {mirror}
    shmem.del_signal(flag)


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match=r"^Ctx.create\(\) .* union of shmem.CTX flags"):
        shmem.Ctx.create(64)
    with pytest.raises(TypeError, match="unknown setting 'total'"):
        shmem.CTX_DEFAULT.session_start(total=1)


def test_ptr_reaches_exactly_the_pes_of_the_node(symmetric, layout):
    table = symmetric(np.full((PES, 4), -1))
    with WORLD.split_strided(PES - 1, -1) as backwards:
        for pe in range(PES):
            view, row = shmem.ptr(table[:, ::2], pe), backwards.ptr(table[ME], PES - 1 - pe)
            assert (view is not None) == (row is not None) == (layout.node_of(pe) == layout.node_of(ME))
            if view is not None:
                view[ME], row[1::2] = pe, ME
    assert shmem.ptr(table, 0, backwards) is None
    shmem.sync_all()
    reaching = [layout.node_of(pe) == layout.node_of(ME) for pe in range(PES)]
    assert_same(table, [[ME, pe] * 2 if reaches else [-1] * 4 for pe, reaches in enumerate(reaching)])


def test_our_communicators_stay_native():
    def messages_of_ours(comm):
        before = sum(counts["messages_sent"] for counts in ompi_py.stats()["peers"].values())
        comm.Sendrecv(np.zeros(1), comm.rank, recvbuf=np.zeros(1), source=comm.rank)
        return sum(counts["messages_sent"] for counts in ompi_py.stats()["peers"].values()) - before

    with WORLD.split_strided() as team:
        assert [messages_of_ours(each.comm) for each in (WORLD, shmem.TEAM_SHARED, team)] == [0, 0, 0]
        comm = team.comm
    assert comm == MPI.COMM_NULL
    assert messages_of_ours(MPI.COMM_WORLD) > 0


def test_threads_split_different_teams_at_once():
    def work(parent):
        for _ in range(3):
            with parent.split_strided(PES - 1, -1) as team:
                assert team.comm.allgather(parent.my_pe()) == list(range(PES))[::-1]
                team.sync()

    with WORLD.split_strided() as first, WORLD.split_strided() as second, ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (first, second)))


def test_teams_leave_nothing_behind():
    def held():
        gc.collect()
        probes = [shmem.TEAM_SHARED.comm.Dup() for _ in range(6)]  # MPI reuses the handles that were freed.
        handle = max(probe.py2f() for probe in probes)
        for probe in probes:
            probe.Free()
        segments = Path("/proc/self/maps").read_text().count("ompi-py-")
        return handle, segments, len(os.listdir("/proc/self/fd"))

    def cycle():
        row, column = WORLD.split_2d(2)
        with row, column:
            row.create_ctx()
            row.sync()
            column.sync()

    cycle()
    before = held()
    for _ in range(10):
        cycle()
    assert held() == before


def test_the_last_finalize_ends_teams_and_contexts_but_the_predefined_ones_come_back():
    team, ctx, alias, lock = WORLD.split_strided(), shmem.Ctx.create(), shmem.Team(WORLD), shmem.Lock()
    shmem.finalize()
    shmem.init()
    word = shmem.zeros(1, int)
    for call in (team.sync, lambda: shmem.atomic_inc(word, 0, ctx)):
        with pytest.raises(RuntimeError, match="destroyed"):
            call()
    with pytest.raises(ValueError, match="the lock has been freed"):
        lock.acquire()
    for handle in (team, ctx, lock):
        handle.destroy()
    shmem.atomic_inc(word, ME, shmem.CTX_DEFAULT)
    shmem.sum_reduce(word, word, team=alias)
    assert word[0] == PES
    shmem.TEAM_SHARED.sync()
