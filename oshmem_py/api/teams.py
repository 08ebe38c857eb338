"""Teams, which are subsets of the PEs with their own numbering and collectives, and contexts on them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

import numpy
from numpy.typing import NDArray

from ..args.constants import CTX, SESSION
from ..args.errors import integer, naming
from ..args.handles import (
    EVERYONE,
    NEIGHBOURS,
    Context,
    ContextHandle,
    Handle,
    TeamHandle,
    info_of_team,
    team_of_context,
)
from ..memheap.blocks import find_block, neighbours_view
from ..runtime.startup import current_job, is_running
from ..runtime.teams import Membership
from ..runtime.world import running_world
from .rma import pe_quiet, quiet
from .team_split import Config, only_setting, plan_2d, plan_by_color, plan_strided, split

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_Handle = TypeVar("_Handle", bound="_Shared")


def _membership(call: str, team: Team | None) -> Membership:
    return cast(Membership, info_of_team(running_world(call), call, TEAM_WORLD if team is None else team))


def _check_options(options: SupportsIndex, kind: type[CTX | SESSION]) -> None:
    if integer("options", options) & ~sum(kind):
        raise ValueError(f"options must be a union of shmem.{kind.__name__} flags, not {options!r}")


class _Shared(Handle):
    """What teams and contexts have in common. Only an invalid handle is false."""

    def _copy(self, kind: type[Handle], other: object) -> None:
        if other is not None and not isinstance(other, kind):
            raise TypeError(f"{kind.__name__}() takes a {kind.__name__} or None, not {type(other).__name__}")
        self._resource = None if other is None else other._resource

    @classmethod
    def _of(cls: type[_Handle], resource: object) -> _Handle:
        handle = cls()
        handle._resource = resource
        return handle

    @abstractmethod
    def destroy(self) -> None: ...

    def __bool__(self) -> bool:
        return self._resource is not None

    def __enter__(self: _Handle) -> _Handle:
        return self

    def __exit__(self, *args: object) -> None:
        self.destroy()


class Team(_Shared, TeamHandle):
    """A handle to a team. `Team()` is invalid, and `Team(team)` names the same team as `team`.

    A `with` block destroys the team at its end.
    """

    def __init__(self, team: Team | None = None) -> None:
        self._copy(Team, team)

    def __eq__(self, other: object) -> bool:
        return self._resource is other._resource if isinstance(other, Team) else NotImplemented

    def __repr__(self) -> str:
        team = self._resource
        if isinstance(team, Membership):
            return "<Team, destroyed>" if team.collectives is None else f"<Team of PEs {team.world_pes}>"
        return f"<{team or 'TEAM_INVALID'}>"

    def destroy(self) -> None:
        """Release the team with its contexts and its `comm`, and make this handle invalid. Collective.

        It waits for no other member. A predefined team stays as it is.
        """
        team = self._resource
        if isinstance(team, Membership) and team.collectives is not None and is_running():
            quiet()
            current_job("Team.destroy")[1].teams.destroy(team)
        if self is not TEAM_WORLD and self is not TEAM_SHARED:
            self._resource = None

    def split(self, color: SupportsIndex | None, key: SupportsIndex = 0) -> Team:
        """The team of this one's PEs that give the same `color`, in order of `key`. Collective.

        PEs with equal keys keep their order. A `color` of None, or a negative one, gives an invalid team.
        """
        call = "Team.split"
        parent, teams = _membership(call, self), current_job(call)[1].teams
        with naming(call):
            (made,) = split(teams, parent, lambda: plan_by_color(color, key))
        return Team._of(made)

    def split_strided(
        self,
        start: SupportsIndex = 0,
        stride: SupportsIndex = 1,
        size: SupportsIndex | None = None,
        config: Config | None = None,
        **kwargs: SupportsIndex,
    ) -> Team:
        """The team of this one's PEs `start + i * stride`; an invalid one on the others. Collective.

        `stride` may be negative. `size` defaults to as many as fit. The one setting, in `config` or as a
        keyword, is `num_contexts`; any number of contexts can be made whatever it says.
        """
        call = "Team.split_strided"
        parent, teams = _membership(call, self), current_job(call)[1].teams
        with naming(call):
            (made,) = split(teams, parent, lambda: plan_strided(parent, start, stride, size, config, kwargs))
        return Team._of(made)

    def split_2d(
        self, xrange: SupportsIndex, xaxis_config: Config | None = None, yaxis_config: Config | None = None
    ) -> tuple[Team, Team]:
        """Lay the PEs out in rows of `xrange`, and return this PE's row and its column. Collective.

        PE n is number `n % xrange` of its row and number `n // xrange` of its column. The last row may be
        short.
        """
        call = "Team.split_2d"
        parent, teams = _membership(call, self), current_job(call)[1].teams
        with naming(call):
            row, column = split(teams, parent, lambda: plan_2d(parent, xrange, xaxis_config, yaxis_config))
        return Team._of(row), Team._of(column)

    def get_config(self) -> dict[str, int]:
        """The team's settings: `num_contexts`, which is 0 unless more were asked for."""
        return {"num_contexts": self._resource.num_contexts if isinstance(self._resource, Membership) else 0}

    def translate_pe(self, pe: SupportsIndex | None = None, team: Team | None = None) -> int:
        """The number in `team`, by default the world, of this team's member `pe`, by default the caller.

        Raises RuntimeError if it has none there.
        """
        call = "Team.translate_pe"
        ours, theirs = _membership(call, self), _membership(call, team)
        with naming(call):
            member = ours.rank if pe is None else integer("pe", pe)
            if not 0 <= member < ours.size:
                raise RuntimeError(f"pe {member} is out of range; the team's PEs are 0 to {ours.size - 1}")
            if ours.world_pes[member] not in theirs.world_pes:
                raise RuntimeError(f"pe {member} of this team is no member of the other")
        return theirs.world_pes.index(ours.world_pes[member])

    def create_ctx(self, options: SupportsIndex = 0) -> Ctx:
        """A context on which every `pe` is a number in this team. `options` is a union of CTX flags."""
        return _create_context("Team.create_ctx", options, self)

    def ptr(self, target: NDArray[Any], pe: SupportsIndex) -> NDArray[Any] | None:
        """As `shmem.ptr`, with `pe` numbered in this team."""
        return _peer_view("Team.ptr", target, pe, self)

    @property
    def comm(self) -> Intracomm:
        """A native MPI communicator whose ranks are the team's PE numbers. It is freed with the team."""
        return _membership("Team.comm", self).comm


class Ctx(_Shared, ContextHandle):
    """A handle to a context. `Ctx()` is invalid, and `Ctx(ctx)` names the same context as `ctx`.

    A `with` block destroys the context at its end.
    """

    def __init__(self, ctx: Ctx | None = None) -> None:
        self._copy(Ctx, ctx)

    def __eq__(self, other: object) -> bool:
        return self._resource is other._resource if isinstance(other, Ctx) else NotImplemented

    def __repr__(self) -> str:
        if not self or self == CTX_DEFAULT:
            return "<CTX_DEFAULT>" if self else "<CTX_INVALID>"
        return f"<Ctx on {Team._of(self._resource.team)!r}>"

    @staticmethod
    def create(options: SupportsIndex = 0, team: Team | None = None) -> Ctx:
        """A context on `team`, by default the world. `options` is a union of CTX flags. Not collective."""
        return _create_context("Ctx.create", options, TEAM_WORLD if team is None else team)

    def destroy(self) -> None:
        """Complete the context's operations, release it, and make this handle invalid.

        CTX_DEFAULT stays as it is.
        """
        if self and self != CTX_DEFAULT:
            if is_running():
                quiet(self)
            self._resource.is_live = False
        if self is not CTX_DEFAULT:
            self._resource = None

    def get_team(self) -> Team:
        """A new handle to the context's team."""
        team_of_context(running_world("Ctx.get_team"), "Ctx.get_team", self)
        return Team._of(self._resource.team)

    def pe_quiet(self, pes: Iterable[SupportsIndex]) -> None:
        """As `shmem.pe_quiet`, on this context."""
        pe_quiet(pes, self)

    def session_start(
        self, options: SupportsIndex = 0, config: Config | None = None, **kwargs: SupportsIndex
    ) -> None:
        """Announce a burst of operations. `options` are SESSION flags, and the one setting is `total_ops`.

        These are hints. They are checked, and change nothing: bursts are found and aggregated anyway.
        """
        with naming("Ctx.session_start"):
            _check_options(options, SESSION)
            only_setting("total_ops", config, kwargs)

    def session_stop(self) -> None:
        """End the burst, if one was announced. This is not a `quiet`."""


def _create_context(call: str, options: SupportsIndex, team: Team) -> Ctx:
    team_info = _membership(call, team)
    with naming(call):
        _check_options(options, CTX)
    return Ctx._of(Context(team._resource, team_info))


def _peer_view(call: str, target: NDArray[Any], pe: SupportsIndex, team: Team | None) -> NDArray[Any] | None:
    if isinstance(team, Team) and not team:
        return None
    members, node = _membership(call, team), _membership(call, TEAM_SHARED)
    with naming(call):
        if not isinstance(target, numpy.ndarray):
            raise TypeError(f"target must be a numpy.ndarray, not {type(target).__name__}")
        block = find_block(target)
        if block is None or not block.is_live:
            raise ValueError(
                "target is not symmetric memory" + (" any more: it has been freed" if block else "")
            )
        member = integer("pe", pe)
        if not 0 <= member < members.size:
            raise ValueError(f"pe {member} is out of range; the PEs are 0 to {members.size - 1}")
        if members.world_pes[member] not in node.world_pes:
            return None
        return neighbours_view(target, node.world_pes.index(members.world_pes[member]) - node.rank)


def ptr(target: NDArray[Any], pe: SupportsIndex, team: Team | None = None) -> NDArray[Any] | None:
    """An array that is PE `pe`'s copy of the symmetric `target`, or None if that PE is on another node.

    `pe` is numbered in `team`; an invalid team gives None. The result is for plain loads and stores, and is
    not itself symmetric.
    """
    return _peer_view("ptr", target, pe, team)


TEAM_WORLD = Team._of(EVERYONE)
TEAM_SHARED = Team._of(NEIGHBOURS)
TEAM_INVALID = Team()
CTX_DEFAULT = Ctx._of(Context(EVERYONE, None))
CTX_INVALID = Ctx()
