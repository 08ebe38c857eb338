"""Start-up as named steps: each is timed, and a failure on any rank is raised on all, naming its step.

That holds for what is done `together`. Any other failure leaves the peers inside a collective call, and so
ends the job.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from ..errors import ParameterError, StartupError
from .fork import refuse_forked_child
from .uncaught import abort_if_stranding, is_common, note_as_common

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Result = TypeVar("Result")


def together(comm: Intracomm, action: Callable[[], Result]) -> Result:
    """Collective. Do something local. If it fails on any rank, all raise, so none is left waiting."""
    from mpi4py import MPI

    cause = None
    try:
        result = action()
    except Exception as error:
        cause = error
    first_failed = memoryview(bytearray(4)).cast("i")
    first_failed[0] = comm.size if cause is None else comm.rank
    # MPICH hangs in the fifth blocking collective of neighbours whose thread levels differ.
    comm.Iallreduce(MPI.IN_PLACE, first_failed, MPI.MIN).Wait()
    rank = first_failed[0]
    if rank == comm.size:
        return result
    is_parameter, text = comm.bcast((isinstance(cause, ParameterError), str(cause) or repr(cause)), rank)
    kind = ParameterError if is_parameter else StartupError
    raise note_as_common(kind(f"on rank {rank}: {text}")) from cause


class Steps:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seconds: dict[str, float] = {}
        refuse_forked_child(f"{package} could not start")

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        except Exception as error:
            kind = ParameterError if isinstance(error, ParameterError) else StartupError
            cause = error.__cause__ if isinstance(error, ParameterError | StartupError) else error
            named = kind(f"{self._package} could not start, in the step {name!r}: {error}")
            named.__cause__ = cause
            # What a step finds wrong with the parameters that all ranks share, it finds on all.
            if is_common(error) or kind is ParameterError:
                note_as_common(named)
            else:
                abort_if_stranding(named)
            raise named from cause
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - started

    def print_times(self) -> None:
        rows = [*self._seconds.items(), ("total", sum(self._seconds.values()))]
        sys.stderr.write(
            "".join(f"{self._package} start-up: {name:<24}{1e3 * s:9.2f} ms\n" for name, s in rows)
        )
        sys.stderr.flush()
