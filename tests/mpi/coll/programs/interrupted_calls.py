"""`interrupted_calls.py CAUSE`: rank 0 is interrupted in each kind of call, while rank 1 stays away.

A blocking call cannot be taken up again. A request can be waited for again, and then ends well.
"""

import os
import signal
import sys
import threading

import numpy as np
from harness.absence import await_nap
from harness.collectives import forms
from harness.started import MPI, native, rank

import ompi_py
from ompi_py import WaitTimeout

IS_CTRL_C = sys.argv[1] == "ctrl_c"
NAMES = ("Gatherv", "Alltoallw", "Reduce_scatter", "Neighbor_alltoall")


def press_ctrl_c():
    await_nap(os.getpid())
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def error_of(call, *arguments):
    try:
        call(*arguments)
    except (KeyboardInterrupt, WaitTimeout, MPI.Exception) as error:
        return error
    return None


def interrupt(call, *arguments):
    if IS_CTRL_C:
        threading.Thread(target=press_ctrl_c).start()
    error = error_of(call, *arguments)
    assert isinstance(error, KeyboardInterrupt if IS_CTRL_C else WaitTimeout), (call, error)
    assert IS_CTRL_C or "rank 0 waits in a collective, for rank 1" in str(error), error


def arguments_of(comm, name, target):
    return forms.plain_arguments(comm, name, np.full((2, 1), rank + 1.0), target)


signal.signal(signal.SIGINT, signal.default_int_handler)
ring = ompi_py.accelerate(native.Create_cart([2], [True]))
blocking = [
    (ompi_py.accelerate(native.Create_cart([2], [True])), name) for name in (*NAMES, "allreduce", "Dup")
]
for comm, name in blocking if rank == 0 else ():
    arguments = arguments_of(comm, name, np.zeros((2, 1))) if name in NAMES else [1] * (name != "Dup")
    interrupt(getattr(comm, name), *arguments)
    assert "an earlier collective of this group failed or was interrupted" in str(error_of(comm.Barrier))

RESULTS = {"Gatherv": [1, 2], "Alltoallw": [1, 2], "Reduce_scatter": [3, 0], "Neighbor_alltoall": [2, 2]}
for name, form in zip(NAMES, forms.FORMS[1:] * 2, strict=True):
    target = np.zeros((2, 1))
    if rank == 0:
        request = forms.begin(ring, name, form, *arguments_of(ring, name, target))
        interrupt(request.Wait)
    native.Barrier()
    if rank == 1:
        forms.carry_out(ring, name, form, *arguments_of(ring, name, target))
    else:
        while not request.Test():
            pass
        assert target.ravel().tolist() == RESULTS[name], name
print("done")
