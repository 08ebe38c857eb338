"""Splitting a team. A request that is bad or cannot be met raises on every member of the parent."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

from ompi_py.coll.coll import CollectiveError
from ompi_py.compat.cpython_signal import uninterrupted
from ompi_py.runtime.error_text import describe

from ..args.errors import integer
from ..runtime.teams import Membership, Teams

Config = Mapping[str, SupportsIndex]
_REQUEST = struct.Struct("?qqqQ")  # Whether it is sound, the shape, and a random number.
_BY_COLOR = -1  # Begins a shape, which then holds the member's own color and key.


class Part(NamedTuple):
    """A new team."""

    members: Sequence[int]
    """Numbered in the parent."""
    num_contexts: int


class Plan(NamedTuple):
    shape: tuple[int, int, int]
    """The arguments that all members must share, unless it begins with _BY_COLOR."""
    parts: Sequence[Part]


def only_setting(name: str, config: Config | None, overrides: Config) -> int:
    """The count that a team's or a session's configuration holds, under a name in any case; 0 by default."""
    if config is not None and not isinstance(config, Mapping):
        raise TypeError(f"a config must be a mapping, not {type(config).__name__}")
    count = 0
    for key, value in (*(config or {}).items(), *overrides.items()):
        if str(key).strip().lower() != name:
            raise TypeError(f"unknown setting {key!r}; the only one is {name!r}")
        count = integer(name, value)
        if count < 0:
            raise ValueError(f"{name} is {count}, but cannot be negative")
    return count


def plan_strided(
    parent: Membership, start: Any, stride: Any, size: Any, config: Config | None, overrides: Config
) -> Plan:
    start, stride = integer("start", start), integer("stride", stride)
    if size is None:
        size = len(range(start, parent.size if stride > 0 else -1, stride)) if stride else 1
    size = integer("size", size)
    last = start + (size - 1) * stride
    if size < 1 or not (0 <= start < parent.size and 0 <= last < parent.size) or (stride == 0 and size > 1):
        raise RuntimeError(
            f"start {start}, stride {stride} and size {size} do not name distinct PEs "
            f"from 0 to {parent.size - 1}"
        )
    stride = stride if size > 1 else 1
    members = range(start, start + size * stride, stride)
    return Plan((start, stride, size), [Part(members, only_setting("num_contexts", config, overrides))])


def plan_2d(
    parent: Membership, xrange: Any, xaxis_config: Config | None, yaxis_config: Config | None
) -> Plan:
    width = min(integer("xrange", xrange), parent.size)
    if width < 1:
        raise RuntimeError(f"xrange is {width}, but must be positive")
    x = parent.rank % width
    row = range(parent.rank - x, min(parent.rank - x + width, parent.size))
    column = range(x, parent.size, width)
    parts = [
        Part(members, only_setting("num_contexts", config, {}))
        for members, config in ((row, xaxis_config), (column, yaxis_config))
    ]
    return Plan((width, 0, 0), parts)


def plan_by_color(color: Any, key: Any) -> Plan:
    """Its part is known once the members have compared their requests."""
    numbers = -1 if color is None else integer("color", color), integer("key", key)
    if not all(-(2**63) <= number < 2**63 for number in numbers):
        raise ValueError(f"color and key must fit 64 bits, but are {color} and {key}")
    return Plan((_BY_COLOR, *numbers), [])


def _agree(parent: Membership, make_plan: Callable[[], Plan]) -> tuple[Plan, int]:
    """The plan, and an even context for messages that is the same on every member."""
    assert parent.collectives is not None
    try:
        plan = make_plan()
    except Exception:
        parent.collectives.concatenate(_REQUEST.pack(False, 0, 0, 0, 0))
        raise
    own = _REQUEST.pack(True, *plan.shape, int.from_bytes(os.urandom(8), "little"))
    requests = list(_REQUEST.iter_unpack(parent.collectives.concatenate(own)))
    for member, (is_sound, *_) in enumerate(requests):
        if not is_sound:
            raise RuntimeError(f"no team was made, since PE {parent.world_pes[member]} passed bad arguments")
    for member, (_, *shape, _) in enumerate(requests):
        if tuple(shape) != plan.shape and not shape[0] == plan.shape[0] == _BY_COLOR:
            raise RuntimeError(f"no team was made, since PE {parent.world_pes[member]} asked for other teams")
    if plan.shape[0] == _BY_COLOR:
        keys = {
            member: key
            for member, (_, _, color, key, _) in enumerate(requests)
            if 0 <= color == plan.shape[1]
        }
        plan = plan._replace(parts=[Part(sorted(keys, key=keys.__getitem__), 0)])
    return plan, requests[0][-1] & ~1 | 1 << 63


def _carry_out(teams: Teams, parent: Membership, plan: Plan, context: int) -> list[Membership | None]:
    from mpi4py import MPI

    assert parent.collectives is not None
    made: list[Membership | None] = []
    failure = ""
    try:
        for axis, part in enumerate(plan.parts):
            team = None
            try:
                if parent.rank in part.members:
                    team = teams.create([parent.world_pes[member] for member in part.members], context + axis)
                    team.num_contexts = part.num_contexts
            except MPI.Exception as error:  # All of this team's members get it, and go on to the next.
                failure = f": {error}"
            made.append(team)
        failed = parent.collectives.concatenate(bytes([bool(failure)])).find(1)
        if failed >= 0:
            raise RuntimeError(
                f"no team was made, since MPI has no communicator for PE {parent.world_pes[failed]}; "
                f"destroy the teams that are no longer needed{failure}"
            )
    except BaseException:
        for team in filter(None, made):
            teams.destroy(team)
        raise
    return made


@uninterrupted
def split(teams: Teams, parent: Membership, make_plan: Callable[[], Plan]) -> list[Membership | None]:
    """Collective over the parent. For each part of the plan its team, or None if this PE is left out."""
    try:
        return _carry_out(teams, parent, *_agree(parent, make_plan))
    except CollectiveError as error:
        raise RuntimeError(describe(error.args[0], teams.runtime.pml)) from None
