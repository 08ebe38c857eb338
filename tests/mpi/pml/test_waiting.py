"""Our waits against signal handlers, threads and native windows, each in a fresh process."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import Layout, run_python, run_script
from harness.extensions import CC

from ompi_py.system.limits import cpu_quota

PROGRAMS = Path(__file__).parent / "programs"
WAITS = {
    "Recv": "world.Recv(bytearray(1), 1)",
    "Wait": "world.Irecv(bytearray(1), 1).Wait()",
    "Waitall": "MPI.Request.Waitall([world.Irecv(bytearray(1), 1)])",
    "wait_until": "shmem.wait_until(word, '==', 1)",
}


@pytest.mark.parametrize("wait", WAITS)
def test_the_first_exception_from_a_signal_handler_comes_out_as_it_is(wait):
    script = f"""
        import signal, sys
        from ompi_py import MPI
        from ompi_py.diagnose.introspect import current_wait
        from oshmem_py import shmem

        def exit_from_a_wait(*_):
            if current_wait():
                signal.setitimer(signal.ITIMER_REAL, 0)
                sys.exit("from the handler")

        world, word = MPI.COMM_WORLD, shmem.zeros(1, int)
        if world.rank == 0:
            signal.signal(signal.SIGALRM, exit_from_a_wait)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
                {WAITS[wait]}
            except SystemExit as error:
                print(error)
    """
    assert run_script(script).check().stdout == ["from the handler\n", ""]


@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1, pml="csum")], ids=str)
def test_the_programs_handlers_run_after_a_collective_and_inside_any_other_wait(layout):
    result = run_python([PROGRAMS / "handlers_in_collectives.py"], mca=layout.mca).check()
    assert result.stdout[0].split() == ["1"] * 7 + ["0"]


def test_ctrl_c_ends_a_collective_and_a_handler_that_was_due_runs_then():
    result = run_python([PROGRAMS / "interrupted_collective.py"]).check()
    assert sorted(result.stdout[0].split()) == ["handler"] * 2 + ["interrupted"] * 2


def test_a_second_thread_in_a_collective_is_refused_and_the_first_goes_on():
    script = """
        import ompi_py, queue, threading
        from ompi_py import MPI
        world, native, outcomes = MPI.COMM_WORLD, ompi_py.native(MPI.COMM_WORLD), queue.Queue()

        def meet():
            try:
                outcomes.put(world.Barrier())
            except MPI.Exception as error:
                outcomes.put(str(error))

        if world.rank == 0:
            for _ in range(2):
                threading.Thread(target=meet).start()
            assert "another thread" in outcomes.get()
            native.Barrier()
            assert outcomes.get() is None
        else:
            native.Barrier()
            world.Barrier()
    """
    run_script(script).check()


def test_a_waiting_rank_serves_a_native_window_and_sleeps_only_without_one():
    """Each wait lasts until it has napped, or has not, between several of its looks at signals in a row."""
    script = """
        import resource, signal, time
        from pathlib import Path
        import numpy as np
        from ompi_py import MPI
        from ompi_py.diagnose.introspect import current_wait
        world, memory = MPI.COMM_WORLD, np.zeros(1, int)

        def wait_during(work, naps):
            seen, sleeps_by_look = Path(f"naps-{naps}"), {}

            def look(*_):
                if wait := current_wait():
                    sleeps_by_look[wait.seconds] = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
                    if (np.diff([*sleeps_by_look.values()])[-5:] > 0).tolist() == [naps] * 5:
                        seen.touch()

            if world.rank == 0:
                signal.signal(signal.SIGALRM, look)
                signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
                world.Recv(bytearray(), 1)
                signal.setitimer(signal.ITIMER_REAL, 0)
            else:
                work()
                while not seen.exists():
                    time.sleep(0.01)
                world.Send(b"", 0)

        def increment():
            for _ in range(50):
                window.Lock(0)
                window.Accumulate(np.ones(1, int), 0)
                window.Unlock(0)

        window = MPI.Win.Create(memory, comm=world)
        wait_during(increment, naps=False)
        window.free()
        wait_during(lambda: None, naps=True)
        print(memory[0])
    """
    assert run_script(script).check().stdout == ["50\n", "0\n"]


@pytest.mark.skipif(min(cpu_quota(), len(os.sched_getaffinity(0))) < 2, reason="ranks share a CPU")
def test_a_rank_stops_yielding_its_cpu_to_a_process_that_keeps_it(tmp_path):
    library = tmp_path / "slow_yield.so"
    subprocess.run([*CC, PROGRAMS / "slow_yield.c", "-o", library], check=True, timeout=60)
    cpus = map(str, sorted(os.sched_getaffinity(0)))
    env = {"LD_PRELOAD": library, "OMPI_MCA_mpi_yield_when_idle": 0}
    result = run_python([PROGRAMS / "short_waits.py", *cpus], env=env).check()
    assert 0 < int(result.stdout[1]) < 50
