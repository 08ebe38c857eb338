"""Whoever starts MPI, and in whatever way, the engine starts on it and it is finalized exactly once."""

from pathlib import Path

import pytest
from harness import run_python, run_script

ACROSS_NODES = {"ranks_per_node": 1}


def test_an_mpi_that_compiled_code_started_is_left_for_it_to_finalize():
    script = """
        import ctypes, importlib.util, mpi4py
        library = ctypes.CDLL(importlib.util.find_spec("mpi4py.MPI").origin, ctypes.RTLD_GLOBAL)
        library.MPI_Init_thread(None, None, 3, ctypes.byref(ctypes.c_int()))
        # The owner finalizes after the interpreter has gone, as a program that embeds Python does.
        ctypes.pythonapi.Py_AtExit(library.MPI_Finalize)
        from ompi_py import MPI
        MPI.COMM_WORLD.Barrier()
        print("met")
    """
    assert run_script(script).check().stdout == ["met\n"] * 2


@pytest.mark.parametrize("first", ["", "from mpi4py import MPI"])
def test_an_mpi_that_shmem_had_to_start_serves_peers_to_the_end(first):
    script = f"""
        import mpi4py, time
        mpi4py.rc.initialize = False
        {first}
        from oshmem_py import shmem
        word = shmem.full(1, 7 + shmem.my_pe())
        if shmem.my_pe() == 1:
            time.sleep(0.2)  # lets PE 0 reach its end
            print(shmem.atomic_fetch(word, 0))
    """
    assert run_script(script, mca=ACROSS_NODES).check().stdout == ["", "7\n"]


def test_init_by_hand_keeps_progress_between_nodes():
    script = """
        import mpi4py
        mpi4py.rc.initialize = False
        from ompi_py import MPI
        from harness.data import MIB, assert_same, noise
        assert not MPI.Is_initialized()
        MPI.Init()
        world, incoming = MPI.COMM_WORLD, noise(MIB, 1)
        if world.rank == 0:
            world.Send(noise(MIB), 1)
            world.bcast(None)
        else:
            request = world.Irecv(incoming, 0)
            world.bcast(None)
            request.Wait()
            assert_same(incoming, noise(MIB))
        MPI.Finalize()
    """
    run_script(script, mca=ACROSS_NODES).check()


def run_with_one_low_level(**mca):
    program = Path(__file__).with_name("programs") / "low_thread_level.py"
    return run_python([program], 3, mca=mca, rank_env={2: {"LEVEL": "funneled"}}).check()


def test_one_low_thread_level_between_nodes_leaves_all_ranks_native_and_is_said_once():
    result = run_with_one_low_level(ranks_per_node=2, pml="ob1")
    assert result.stdout == ["0\n"] * 3
    assert [text.count("communicators stay on the MPI library") for text in result.stderr] == [1, 0, 0]


def test_a_low_thread_level_between_nodes_refuses_checksums():
    for text in run_with_one_low_level(ranks_per_node=2, pml="csum").stdout:
        assert "pml=csum (environment OMPI_PY_MCA_pml) needs MPI at THREAD_MULTIPLE" in text


def test_a_low_thread_level_on_one_node_keeps_the_engine():
    result = run_with_one_low_level()
    assert int(result.stdout[0]) >= 2
    assert "THREAD_MULTIPLE" not in result.stderr[0]


def test_at_a_low_thread_level_openshmem_is_served_while_the_program_waits_in_mpi4py():
    program = Path(__file__).with_name("programs") / "shmem_beside_native_waits.py"
    assert run_python([program], mca={**ACROSS_NODES, "pml": "ob1"}).check().stdout == ["True\n"] * 2


def test_a_low_thread_level_between_nodes_warns_and_as_an_error_stops_every_rank():
    script = """
        import mpi4py, ompi_py, warnings
        mpi4py.rc.thread_level = "funneled"
        warnings.simplefilter("error", RuntimeWarning)
        try:
            from ompi_py import MPI
        except ompi_py.StartupError as error:
            print(error)
    """
    for text in run_script(script, mca=ACROSS_NODES).check().stdout:
        assert "'progress thread'" in text and "below THREAD_MULTIPLE" in text


@pytest.mark.parametrize("order", ["MPI.Finalize(); shmem.finalize()", "shmem.finalize(); MPI.Finalize()"])
def test_the_two_libraries_are_cleaned_up_in_either_order(order):
    script = f"""
        from ompi_py import MPI
        from oshmem_py import shmem
        array = shmem.ones(10)
        {order}
        shmem.free(array)
        try:
            shmem.barrier_all()
        except RuntimeError as error:
            print(array.sum(), "finalized" in str(error))
    """
    assert run_script(script, mca=ACROSS_NODES).check().stdout == ["10.0 True\n"] * 2


def test_a_lone_rank_without_btl_self_stays_inside_its_segment():
    script = """
        import ompi_py
        from ompi_py import MPI
        from harness.data import assert_same, noise
        incoming = noise(300_000, 1)
        MPI.COMM_WORLD.Sendrecv(noise(300_000), 0, recvbuf=incoming)
        assert_same(incoming, noise(300_000))
        print(ompi_py.stats()["peers"][0]["transport"], ompi_py.stats()["engine"]["cells_touched"])
    """
    assert run_script(script, 1, mca={"btl": "^self"}).check().stdout == ["shm 0\n"]


def test_a_fatal_error_handler_still_shows_the_cause():
    script = """
        import mpi4py
        mpi4py.rc.errors = "fatal"
        from ompi_py import MPI
        try:
            MPI.COMM_WORLD.Send(b"x", 5)
        finally:
            print("went on")
    """
    result = run_script(script, 1)
    assert result.status != 0 and result.stdout == [""]
    assert "Send() on rank 0: dest 5" in result.stderr[0]
