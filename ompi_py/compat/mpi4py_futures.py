"""Having mpi4py.futures sleep until there is news, instead of for a growing time between its polls.

Checked on mpi4py 4.0.0 and 4.1.2. On another minor version it goes on polling, over our engine. So it does
on a communicator that is native, such as that to spawned workers.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, Protocol

_VERSIONS = ("4.0.", "4.1.")
_USED = ("BACKOFF", "Backoff", "TaskQueue", "WorkerSet", "barrier", "client_exec", "server_exec")
_UNTIL_WOKEN = (
    math.inf
)  # As the option `backoff`, by which its two loops are told which kind of sleep to take.


class Sleeper(Protocol):
    def reset(self) -> None: ...
    def sleep(self) -> None: ...


def wake_on_messages(
    is_ours: Callable[[Any], bool], new_sleeper: Callable[[], Sleeper], wake_sleepers: Callable[[], None]
) -> None:
    """Call it when an intercommunicator is accelerated. Each pool makes one before its loops begin."""
    core = sys.modules.get("mpi4py.futures._core")
    is_known = sys.modules["mpi4py"].__version__.startswith(_VERSIONS)
    if is_known and all(hasattr(core, name) for name in _USED):
        _adapt(core, is_ours, new_sleeper, wake_sleepers)


@functools.cache
def _adapt(
    core: Any,
    is_ours: Callable[[Any], bool],
    new_sleeper: Callable[[], Sleeper],
    wake_sleepers: Callable[[], None],
) -> None:
    timed_backoff, polling_barrier = core.Backoff, core.barrier

    def backoff(seconds: float = core.BACKOFF) -> Any:
        return new_sleeper() if seconds == _UNTIL_WOKEN else timed_backoff(seconds)

    def barrier(comm: Any) -> None:
        if not is_ours(comm):
            polling_barrier(comm)
            return
        sleeper, request = new_sleeper(), comm.Ibarrier()
        while not request.Test():
            sleeper.sleep()

    def until_woken(loop: Callable[..., None]) -> Callable[..., None]:
        def run(comm: Any, options: dict[str, Any], *rest: Any) -> None:
            loop(comm, {**options, "backoff": _UNTIL_WOKEN} if is_ours(comm) else options, *rest)

        return run

    def waking(add: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
        def add_and_wake(queue: Any, item: Any) -> None:
            add(queue, item)
            wake_sleepers()

        return add_and_wake

    core.Backoff, core.barrier = backoff, barrier
    core.client_exec, core.server_exec = until_woken(core.client_exec), until_woken(core.server_exec)
    # The manager's thread also waits for tasks, and for workers that another manager gives back.
    core.TaskQueue.put, core.WorkerSet.add = waking(core.TaskQueue.put), waking(core.WorkerSet.add)
