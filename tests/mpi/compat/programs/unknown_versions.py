"""Takes away something private before ompi-py starts, as a later version of its project might."""

import _signal
import _thread
import contextlib
import dis
import runpy
import signal
import sys
import threading
import warnings

from mpi4py import MPI


def without_private_duplicates():
    del MPI._commctx_intra


def without_c_functions():
    del MPI.__pyx_capi__["PyMPIComm_Get"]


def without_sizes():
    del MPI._sizeof


def later_open_mpi():
    MPI.get_vendor = lambda: ("Open MPI", (99, 0, 0))


def later_python():
    del _thread._count, runpy._run_module_as_main
    signal.getsignal = _signal.getsignal
    dis.get_instructions = None
    join_threads = vars(threading).pop("_shutdown")
    import ompi_py.runtime  # noqa: F401
    from ompi_py.compat import cpython

    threading._shutdown = join_threads  # This Python does still call it.
    assert cpython.may_have_other_threads()
    with contextlib.suppress(KeyError):
        try:
            raise KeyError
        finally:
            assert not cpython.will_reraise(sys._getframe())


globals()[sys.argv[1]]()
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import ompi_py

    ompi_py.install()
world = MPI.COMM_WORLD
message = bytes(range(256)) * 1024
assert world.sendrecv(message, 1 - world.rank) == message
assert ompi_py.native(world).allreduce(1) == world.Dup().allreduce(1) == 2
print("ours" if ompi_py.stats()["peers"] else "native", *(entry.message for entry in caught))
