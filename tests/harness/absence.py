"""Keeps one rank out of the library until another has finished, so that progress is shown without a clock.

The absent rank writes more to a pipe than it holds, in one C call. The first byte to arrive proves that it
is inside that call, and it cannot leave until its peer reads the rest.
"""

import contextlib
import ctypes
import os
import time
from pathlib import Path

OVERFULL = 2 << 20  # a pipe holds 16 pages, of up to 64 KiB


def await_nap(pid):
    """Return once a rank's main thread, which sleeps in no other way, has long been in a wait of ours."""

    def sleeps():
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    before = sleeps()
    while sleeps() < before + 30:
        time.sleep(0.01)


class Absence:
    def __init__(self, pipe, hold_gil):
        self._pipe = pipe
        self._libc = ctypes.PyDLL(None) if hold_gil else ctypes.CDLL(None)
        with contextlib.suppress(FileExistsError):
            os.mkfifo(pipe)

    def stay_away(self):
        """Return once the peer's `while_away` block has ended."""
        with open(self._pipe, "wb") as pipe:
            written = self._libc.write(pipe.fileno(), bytes(OVERFULL), ctypes.c_size_t(OVERFULL))
        assert written == OVERFULL, "came back before the peer had finished"

    @contextlib.contextmanager
    def while_away(self):
        with open(self._pipe, "rb", buffering=0) as pipe:
            assert pipe.read(1)
            yield
            pipe.readall()
