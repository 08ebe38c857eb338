"""Starting the engine, once per process, for whichever package asks first."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..compat.mpi4py_abi import find_obstacle
from ..compat.mpi4py_types import original
from ..errors import ParameterError, StartupError, UnknownMpi4pyError
from ..mca import settings as parameters
from ..mca.selection import choose
from ..mca.settings import Settings
from ..pml.create import SEGMENT_LAYOUT, Pml
from . import finalize
from .error_text import describe
from .library import start_mpi
from .steps import Steps, together
from .uncaught import note_as_common

if TYPE_CHECKING:
    from mpi4py.MPI import Comm, Intracomm

    from .nodes import Node


class Runtime(NamedTuple):
    settings: Settings
    pml: Pml
    world: Intracomm
    """A private, native communicator of the ranks that run the engine. A *world rank* is a rank in this."""
    node: Node
    node_of: list[int]
    """For each world rank, the lowest world rank on its node."""
    lacks_helper: bool
    """The job has several nodes, and a rank whose helper may not call MPI. The same on all ranks."""
    is_thread_multiple: bool
    """On every rank."""
    spans_world: bool
    """Whether those are all of COMM_WORLD."""

    @property
    def is_checked(self) -> bool:
        """Whether frames carry checksums."""
        return _select_pml(self.settings) == "csum"


_runtime: Runtime | None = None
_failure: Exception | None = None


def running() -> Runtime | None:
    return _runtime


def new_context(comm: Comm) -> int:
    """Collective. A number that keeps a group's messages apart. The next three are the group's too."""
    drawn = bytearray(os.urandom(8))
    comm.Bcast(drawn)
    return int.from_bytes(drawn, "little") & ~3 | 1 << 63


def _agree(world: Intracomm, settings: Settings, obstacle: str) -> None:
    own = {**settings.shared(), "segment layout": str(SEGMENT_LAYOUT), "byte order": sys.byteorder}
    own["what is wrong with mpi4py"] = obstacle or "nothing"
    first = world.bcast(own)

    def compare() -> None:
        for name in sorted(own.keys() | first.keys()):
            if own.get(name) != first.get(name):
                difference = f"{name} is {own.get(name)}, but {first.get(name)} on rank 0"
                if name in settings:
                    raise ParameterError(f"{difference}; all ranks need the same value")
                raise StartupError(f"{difference}; all ranks need the same ompi-py and kind of machine")

    together(world, compare)


def _select_pml(settings: Settings) -> str:
    return choose(settings, "pml", {"ob1": True, "csum": True}, "for messages")


def _select_transports(settings: Settings, node: Node, world_size: int) -> set[str]:
    purposes = {"from a rank to itself": {"self": True, "shm": True, "mpi": True}}
    if len(node.members) > 1:
        purposes["inside a node"] = {"self": False, "shm": True, "mpi": True}
    if len(node.members) < world_size:
        purposes["that reaches ranks with which no memory is shared"] = {
            "self": False,
            "shm": False,
            "mpi": True,
        }
    return {choose(settings, "btl", accepts, purpose) for purpose, accepts in purposes.items()}


def _open_pml(settings: Settings, wire: Intracomm, node: Node, hosts: list[str] | None) -> Pml:
    from mpi4py import MPI

    if node.segment is None:
        raise StartupError(f"no memory for the channel: {node.failure}")
    transports = _select_transports(settings, node, wire.size)
    tag_limit = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
    assert tag_limit is not None
    return Pml(
        settings, wire, tag_limit, node.segment, node.members, node.cells, transports, node.crowding, hosts
    )


def _warn_of_slow_paths(node: Node, world: Intracomm, lacks_helper: bool) -> None:
    concerns = list(node.concerns)
    if world.rank == 0 and lacks_helper:
        concerns.append(
            "MPI was started below THREAD_MULTIPLE in a job of several nodes, so communicators stay on the "
            "MPI library, and OpenSHMEM serves other nodes only while a PE is in its calls or mpi4py's waits"
        )
    for concern in concerns:
        warnings.warn(f"ompi-py: {concern}", RuntimeWarning, stacklevel=1)


def _is_part_of_world(comm: Intracomm | None) -> bool:
    from mpi4py import MPI

    return comm is not None and comm.size < MPI.COMM_WORLD.size


def _private_world(among: Intracomm | None) -> Intracomm:
    from mpi4py import MPI

    if among is None or not _is_part_of_world(among):
        return MPI.COMM_WORLD.Dup()
    return MPI.Intracomm(original(MPI.Comm, "Split")(among, 0, among.rank))  # Without topology or attributes.


def _start(step: Steps, watch_waits: Callable[[Pml, Settings], None], among: Intracomm | None) -> Runtime:
    with step("start MPI"):
        start_mpi()
    if _runtime is not None:  # A program that stands in for mpi4py installs as soon as MPI has started.
        return _runtime
    from mpi4py import MPI

    with step("duplicate the world"):
        world = _private_world(among)
        world.Set_errhandler(MPI.ERRORS_RETURN)
    with step("parameters"):
        settings = together(world, parameters.current)
        obstacle = find_obstacle(MPI)
        _agree(world, settings, obstacle)
    if obstacle:
        kind = StartupError if _select_pml(settings) == "csum" else UnknownMpi4pyError
        raise note_as_common(kind(f"ompi-py cannot work on this mpi4py, since {obstacle}"))
    if settings.is_measured:
        with step("profile and trace"):
            from . import measurement

            files = together(world, lambda: measurement.open_files(settings, world))
    with step("nodes and segments"):
        from .nodes import find_node

        node = find_node(world, settings)
        node_of = world.allgather(node.members[0])
    with step("btl and pml"):
        hosts = world.allgather(os.uname().nodename) if _select_pml(settings) == "csum" else None
        # Frames use `world` too. Its other uses are collectives, which never match a message.
        pml = together(world, lambda: _open_pml(settings, world, node, hosts))
        together(world, lambda: watch_waits(pml, settings))
    if settings.is_measured:
        with step("profile and trace"):
            measurement.start(settings, world, pml, node_of, files)
    with step("progress thread"):
        may_call_mpi = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        is_thread_multiple = world.allreduce(may_call_mpi, MPI.LAND)
        lacks_helper = len(node.members) < world.size and not is_thread_multiple
        together(world, lambda: _warn_of_slow_paths(node, world, lacks_helper))
        grace = settings.fraction("exit_grace")
        together(world, lambda: finalize.run_until_finalize(pml, may_call_mpi, lacks_helper, grace))
    if settings.is_on("preconnect"):
        with step("preconnect"):
            outcome = pml.preconnect()
            if outcome:
                raise StartupError(describe(outcome, pml))
    parameters.fix(settings)
    spans_world = not _is_part_of_world(among)
    return Runtime(settings, pml, world, node, node_of, lacks_helper, is_thread_multiple, spans_world)


def start(
    step: Steps, watch_waits: Callable[[Pml, Settings], None], among: Intracomm | None = None
) -> Runtime:
    """Collective the first time, over `among` or else COMM_WORLD. Its steps are recorded in `step`."""
    global _runtime, _failure
    if _failure is not None:
        raise StartupError(f"an earlier start failed: {_failure}") from _failure
    if _runtime is None:
        try:
            _runtime = _start(step, watch_waits, among)
        except (ParameterError, UnknownMpi4pyError):
            raise  # Found before anything was running, so the program may mend it and try again.
        except StartupError as error:
            _failure = error
            finalize.abandon_start()
            raise
    if among is None and not _runtime.spans_world:
        raise StartupError(
            f"this needs the engine on every rank, but accelerate() or share() has started it on "
            f"{_runtime.world.size} of them alone; start it on all first, or keep to those ranks"
        )
    return _runtime
