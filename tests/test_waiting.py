"""Our waits against signal handlers, threads and native windows, each in a fresh process."""

import pytest
from harness import run_script

WAITS = {
    "Recv": "world.Recv(bytearray(1), 1)",
    "Wait": "world.Irecv(bytearray(1), 1).Wait()",
    "Waitall": "MPI.Request.Waitall([world.Irecv(bytearray(1), 1)])",
    "Barrier": "world.Barrier()",
    "wait_until": "shmem.wait_until(word, '==', 1)",
    "barrier_all": "shmem.barrier_all()",
}


@pytest.mark.parametrize("wait", WAITS)
def test_the_first_exception_from_a_signal_handler_comes_out_as_it_is(wait):
    script = f"""
        import signal, sys
        from ompi_py import MPI
        from oshmem_py import shmem
        world, word = MPI.COMM_WORLD, shmem.zeros(1, int)
        if world.rank == 0:
            signal.signal(signal.SIGALRM, lambda *_: sys.exit("from the handler"))
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                {WAITS[wait]}
            except SystemExit as error:
                print(error)
    """
    assert run_script(script).check().stdout == ["from the handler\n", ""]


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
    script = """
        import resource, time
        import numpy as np
        from ompi_py import MPI
        world, memory = MPI.COMM_WORLD, np.zeros(1, int)

        def naps_while(work):
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            if world.rank == 0:
                world.Recv(bytearray(), 1)
            else:
                work()
                time.sleep(0.3)
                world.Send(b"", 0)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before

        def increment():
            for _ in range(50):
                window.Lock(0)
                window.Accumulate(np.ones(1, int), 0)
                window.Unlock(0)

        window = MPI.Win.Create(memory, comm=world)
        with_window = naps_while(increment)
        window.free()
        without = naps_while(lambda: None)
        if world.rank == 0:
            print(memory[0], with_window, without)
    """
    total, with_window, without = map(int, run_script(script).check().stdout[0].split())
    assert total == 50
    assert with_window < without / 4  # The few that remain are not naps, but waits for a lock or a page.
