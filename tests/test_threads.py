"""Signal handlers and threads against our waits, each in a fresh process."""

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
