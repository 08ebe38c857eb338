"""Starting and stopping OpenSHMEM, in order. Starts are counted, and the last finalize stops.

A program need not finalize: the heap stays mapped and served until the engine has drained, at MPI's
finalization.
"""

from __future__ import annotations

import contextlib
import functools
import os
from typing import TYPE_CHECKING

from ompi_py.compat.cpython_signal import uninterrupted
from ompi_py.diagnose.watcher import watch_waits
from ompi_py.mca.selection import choose
from ompi_py.runtime import startup as engine
from ompi_py.runtime.steps import Steps, together
from ompi_py.runtime.uncaught import failure_under_way

from ..spml.am import ActiveMessages
from . import environment, finalize
from .beside_mpi import leaving_init_to_the_program
from .reclaim import reclaim_now
from .teams import Teams
from .world import World, running_world, set_current, started_world

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from ..memheap.heap import Heap


class Job:
    def __init__(self, comm: Intracomm, heap: Heap, messages: ActiveMessages, teams: Teams) -> None:
        self.comm, self.heap, self.messages, self.teams = comm, heap, messages, teams
        self.starts = 1


_job: Job | None = None
_served_job: Job | None = None
"""One that this PE has finalized without waiting for the others, which may still use its memory."""


def current_job(call: str) -> tuple[World, Job]:
    world = running_world(call)
    assert _job is not None
    return world, _job


def is_running() -> bool:
    return _job is not None and not started_world("").is_stopped


def _reaches_node_directly(runtime: engine.Runtime, framework: str, direct: str) -> bool:
    """Select a per-peer framework, whose other component is `am`."""
    if len(runtime.node.members) < runtime.world.size:
        choose(runtime.settings, framework, {direct: False, "am": True}, "that reaches other nodes")
    return choose(runtime.settings, framework, {direct: True, "am": True}, "inside a node") == direct


def _announce(runtime: engine.Runtime, step: Steps) -> None:
    environment.debug(
        runtime.world.rank,
        f"process {os.getpid()} on {os.uname().nodename} shares memory with PEs {runtime.node.members}",
    )
    if runtime.world.rank == 0:
        environment.print_what_was_asked()
        if runtime.settings.is_on("timing") or environment.is_debugging():
            step.print_times()


def _start(step: Steps) -> Job:
    global _served_job
    with leaving_init_to_the_program():
        runtime = engine.start(step, watch_waits)
    with step("world communicator"):
        # These import mpi4py.MPI, which the engine has to be the first to do.
        from ompi_py.binding import install, table

        from ..memheap.heap import Heap
        from ..scoll.selection import SYNC_AREA_SIZE

        install.guard_native_calls(runtime)
        if runtime.lacks_helper:
            install.install_rows(table.LACKS_HELPER)
        comm = runtime.world.Dup()
    with step("memheap"):
        size = max(comm.allgather(together(comm, lambda: environment.first_segment_size(runtime.settings))))
        heap = Heap(runtime, comm, SYNC_AREA_SIZE, size, functools.partial(environment.debug, comm.rank))
    if _served_job is not None:  # Every PE has come this far.
        _served_job.messages.close()
        _served_job = None
    with step("spml"):
        copies = _reaches_node_directly(runtime, "spml", "shm")
        context = engine.new_context(comm)
        messages = together(comm, lambda: ActiveMessages(runtime.pml, context))
    with step("atomic"):
        applies = _reaches_node_directly(runtime, "atomic", "cpu")
    with step("scoll"):
        teams = Teams(runtime, comm, heap)
        world = together(
            comm, lambda: World(runtime.pml, messages, teams.everyone, teams.neighbours, copies, applies)
        )
    with step("memory keys"):
        together(comm, lambda: finalize.begin(world))
        together(comm, lambda: heap.expose_through(messages.expose))
    set_current(world)
    _announce(runtime, step)
    return Job(comm, heap, messages, teams)


def start() -> None:
    """Start OpenSHMEM, or count one more start. Collective."""
    global _job
    if _job is None:
        _job = _start(Steps("oshmem-py"))
    else:
        _job.starts += 1


@uninterrupted
def stop() -> None:
    """Balance one start, with a barrier. The last one releases the heap. Collective.

    With an exception under way the others may never come, so this PE does not wait, and goes on serving them.
    """
    global _job, _served_job
    if _job is None:
        return
    job, was_running = _job, is_running()
    is_unwinding = was_running and failure_under_way() is not None
    if was_running:
        world = running_world("finalize")
        if is_unwinding:
            with contextlib.suppress(Exception):
                finalize.pass_finalize(world)
        elif finalize.meet_to_finalize(world):
            reclaim_now("finalize", world, job.heap)
    job.starts -= 1
    if job.starts == 0:
        _job = None
        finalize.end()
        set_current(None)
        job.teams.close(was_running)
        job.heap.close()
        if is_unwinding:
            _served_job = job
        else:
            job.messages.close()
        if was_running:
            job.comm.Free()
