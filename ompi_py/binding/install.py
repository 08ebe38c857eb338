"""Wrapping mpi4py's methods as the table says, and moving communicators to our engine."""

import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from ..coll.select import Selector
from ..compat.mpi4py_abi import follow_handle_queries
from ..compat.mpi4py_types import copy_by_identity, original
from ..compat.open_mpi import is_helper_a_risk
from ..errors import ParameterError
from ..instrument import record
from ..runtime import reports
from ..runtime.sampler import stop_sampling
from ..runtime.startup import Runtime, new_context
from ..runtime.steps import Steps, together
from ..runtime.uncaught import note_as_common
from . import table
from .communicator import is_accelerated, is_shared, register, world_ranks_of
from .method import wrap


def _module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


def _install(row: table.Row) -> None:
    module_name, _, attribute = row.implementation.partition(":")
    module = module_name and _module(module_name)
    for class_name, name in row:
        mpi_class = getattr(MPI, class_name)
        method = wrap(mpi_class, name)
        if row.is_counted:
            method.count_calls()
        if not module:
            continue
        found = getattr(module, attribute or name)
        found = found[name] if isinstance(found, dict) else found
        if isinstance(found, type):
            method.on_stand_in, method.stand_in = original(found, name), found
        elif row.served_by == table.OURS and issubclass(mpi_class, MPI.Comm):
            method.on_communicator = found
        elif method.around is None or row in table.IN_SOME_JOBS:
            method.around = found


@functools.cache
def install_rows(when: str) -> None:
    for row in table.ROWS:
        if row.when == when and row.served_by != table.LOCAL:
            _install(row)


_has_guards = False


def guard_native_calls(runtime: Runtime) -> None:
    """What the engine needs of native calls, in both packages. Collective the first time."""
    global _has_guards
    if _has_guards:
        return
    _has_guards = True
    install_rows(table.STARTED)
    if record.is_open():
        together(runtime.world, _module("measuring").measure_methods)
    if len(runtime.node.members) < runtime.world.size:
        _module("python_callbacks").create_keys()
        install_rows(table.SEVERAL_NODES)
    if runtime.world.allreduce(is_helper_a_risk(), MPI.LOR):
        _module("group_constructors").meet_on(runtime.world.Dup())
        install_rows(table.HELPER_POLLS_OPEN_MPI)


@functools.cache
def route(is_checked: bool, checks_types: bool) -> None:
    """Communicators that are not accelerated behave as before."""
    from ..datatype.spec import learn_array_types
    from ..datatype.staging import open_staging
    from .probe import Message
    from .request import Request, with_handle

    open_staging()
    learn_array_types(checks_types)
    install_rows(table.ACCELERATED)
    for mpi_class, stand_in in ((MPI.Prequest, Request), (MPI.Request, Request), (MPI.Message, Message)):
        copy_by_identity(mpi_class, stand_in)
    follow_handle_queries(MPI, with_handle)
    if is_checked:
        _module("csum_coverage").watch_native_calls()


def _meet_outsiders(note_call: Callable[[object], None] | None, receiver: object) -> None:
    stop_sampling()
    if note_call is not None:
        note_call(receiver)


_watches_for_mixing = False


def _watch_for_mixing(runtime: Runtime) -> None:
    """Only while the job is all that its ranks could be waiting for."""
    global _watches_for_mixing
    on_deadlock = runtime.settings.word("on_deadlock")
    is_closed = runtime.spans_world and not MPI.Comm.Get_parent()
    if _watches_for_mixing or runtime.world.size == 1 or on_deadlock == "ignore" or not is_closed:
        return
    if threading.current_thread() is not threading.main_thread():  # It might end, and take its stack along.
        return
    _watches_for_mixing = True
    reports.watch_native_calls(on_deadlock)
    for class_name, name in table.MEETING_OUTSIDERS:
        method = wrap(getattr(MPI, class_name), name)
        method.before_native = functools.partial(_meet_outsiders, method.before_native)


def is_settled(comm: MPI.Intracomm) -> bool:
    return is_accelerated(comm) or is_shared(comm)


def accelerate(runtime: Runtime, comm: MPI.Intracomm, shares: bool = False) -> None:
    """Collective over `comm`. If it `shares`, only its children are accelerated."""
    shares |= comm == MPI.COMM_WORLD and runtime.settings.is_on("shared_world")
    guard_native_calls(runtime)
    # Without the helper, a rank that waits in native MPI would never answer a peer that waits for ours.
    if runtime.lacks_helper and runtime.is_checked:
        raise note_as_common(
            ParameterError(
                f"pml=csum ({runtime.settings['pml'].source}) needs MPI at THREAD_MULTIPLE in a job of "
                "several nodes, and it was started at a lower level; import ompi_py.MPI before whatever "
                "starts MPI, and leave mpi4py.rc.thread_level alone"
            )
        )
    if runtime.lacks_helper or (is_shared if shares else is_accelerated)(comm):
        return
    route(runtime.is_checked, runtime.settings.is_on("type_check"))
    world_ranks = world_ranks_of(comm)
    if MPI.UNDEFINED in world_ranks:
        job = "COMM_WORLD" if runtime.spans_world else "the ranks on which the engine was started"
        call = "share" if shares else "accelerate"
        raise ValueError(f"{call}(): the communicator reaches outside {job}, so it has to stay native")
    _watch_for_mixing(runtime)
    selector = Selector(runtime.pml, runtime.settings, runtime.node_of, runtime.is_thread_multiple)
    enter = _module("sharing").share if shares else register
    enter(comm, runtime.pml, selector, world_ranks, new_context(comm))


def finish_start(runtime: Runtime, step: Steps, *comms: MPI.Intracomm, shares: bool = False) -> None:
    """Accelerate the first communicators, as the last step of start-up."""
    with step("routing and coll"):
        if not runtime.lacks_helper:
            together(runtime.world, lambda: route(runtime.is_checked, runtime.settings.is_on("type_check")))
        for comm in comms:
            accelerate(runtime, comm, shares)
    if runtime.world.rank == 0 and runtime.settings.is_on("timing"):
        step.print_times()
    record.start_wall_clock()
