"""Making and freeing communicators, and messages on an intercommunicator."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from .cases import Cases
from .impls import MpiJob
from .messages import ping_pong_on
from .payload import expect
from .timing import Options, Result, Results, measure

if TYPE_CHECKING:
    from mpi4py import MPI


def communicator(job: MpiJob, options: Options) -> Results:
    """Dup or Split, and Free; and a ping-pong of 8 B on an intercommunicator, timed one way"""
    return CASES.measure(job, options)


def _dup(job: MpiJob, options: Options) -> Result:
    return _make_and_free(job, options, job.comm.Dup, list(range(job.ranks)))


def _split(job: MpiJob, options: Options) -> Result:
    split = partial(job.comm.Split, 0, job.ranks - job.rank)
    return _make_and_free(job, options, split, list(reversed(range(job.ranks))))


def _make_and_free(job: MpiJob, options: Options, make: Callable[[], MPI.Comm], members: list[int]) -> Result:
    def loop(iterations: int) -> None:
        for _ in repeat(None, iterations):
            make().Free()

    timing = measure(loop, job.largest, options)
    child, found = make(), np.full(job.ranks, -1)
    child.Allgather(np.array([job.rank]), found)
    child.Free()
    expect("the members of the new communicator", found, members)
    return timing.result("child")


def _intercomm(job: MpiJob, options: Options) -> Result | None:
    side = job.rank % 2
    half: Any = job.comm.Split(side, job.rank)
    between = half.Create_intercomm(0, job.comm, 1 - side)
    result = ping_pong_on(job, options, between, 0)
    between.Free()
    half.Free()
    return result


CASES: Cases[MpiJob] = Cases(plain={"Dup": _dup, "Split": _split, "intercomm": _intercomm})
