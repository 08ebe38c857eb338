"""What the machine and the MPI library can do without Python: loops in C, timed like the others."""

import ctypes
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from .compiled import shared_library
from .impls import MpiJob
from .messages import each_size, ping_pong
from .payload import Bytes, expect, expect_window, window_of
from .timing import Options, Result, Results, Timing, measure, stand_by

POINTER, LONG = ctypes.c_void_p, ctypes.c_long


def cache_line(job: MpiJob, options: Options) -> Results:
    """One word's trip between the cores of ranks 0 and 1, one way"""
    bounce = ctypes.CDLL(str(shared_library("limits.c"))).bounce
    window = job.mpi.Win.Allocate_shared(0 if job.rank else 4096, comm=job.comm)
    word = np.frombuffer(window.Shared_query(0)[0], np.int64)[256:257]

    def loop(iterations: int) -> None:
        bounce(POINTER(word.ctypes.data), LONG(job.rank), LONG(iterations))

    timing = measure(loop if job.rank < 2 else stand_by, job.largest, options, partial(word.fill, 0))
    expect("the count of trips", word, 2 * timing.iterations)
    window.Free()
    yield timing.result("line", operations=2)


def memcpy(job: MpiJob, options: Options) -> Results:
    """memcpy on one core, between the same two buffers"""
    return each_size(job, options, _one_copy)


def memcpy_bw(job: MpiJob, options: Options) -> Results:
    """memcpy on one core, between the buffers that bw uses"""
    return each_size(job, options, _window_of_copies)


def latency_in_c(job: MpiJob, options: Options) -> Results:
    """MPI_Send/MPI_Recv ping-pong in C, timed one way"""
    mpicc = shutil.which("mpicc", path=Path(sys.executable).parent) or shutil.which("mpicc")
    if mpicc is None:
        raise SystemExit(f"latency_in_c needs this MPI's mpicc, beside {sys.executable} or on the PATH")
    in_c = ctypes.CDLL(str(shared_library("ping_pong.c", [mpicc], job.library))).ping_pong

    def loop(message: Bytes, iterations: int) -> None:
        in_c(POINTER(message.ctypes.data), LONG(message.size), LONG(job.rank), LONG(iterations))

    return each_size(job, options, partial(ping_pong, loop=loop))


def _one_copy(job: MpiJob, options: Options, size: int) -> Result:
    return _copies(job, options, window_of(size, 0, 1)).result(size)


def _window_of_copies(job: MpiJob, options: Options, size: int) -> Result:
    sources = window_of(size, 0, options.window)
    return _copies(job, options, sources).rate(size, len(sources))


def _copies(job: MpiJob, options: Options, sources: list[Bytes]) -> Timing:
    copy = ctypes.CDLL(str(shared_library("limits.c"))).copy_window
    inbox = np.empty((0 if job.rank else len(sources), sources[0].size), np.uint8)
    arguments = POINTER(inbox.ctypes.data), POINTER(sources[0].ctypes.data), *map(LONG, inbox.shape)

    def loop(iterations: int) -> None:
        copy(*arguments, LONG(iterations))

    timing = measure(stand_by if job.rank else loop, job.largest_of_pair, options, partial(inbox.fill, 0))
    if job.rank == 0:
        expect_window(inbox, sources)
    return timing
