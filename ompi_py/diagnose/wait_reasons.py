"""What a wait needs, and how reports put that in words."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import NamedTuple

from ..coll.mismatch import method_name
from ..pml.wait_reasons import ReasonKind
from ..runtime.fork import has_forked_child
from .introspect import EngineView

MOST_SHOWN = 4
_MOST_SEARCHED = 10_000
_OF_A_COLLECTIVE = -2  # As in pml/wait_reasons.pxd.
_NOT_THE_PROGRAM = ("ompi_py", "oshmem_py", "mpi4py")

members_by_context: Callable[[], Mapping[int, Sequence[int]]] = dict
"""Set by `comm`, once there are communicators."""


SERVED_AFTER_EXIT = (ReasonKind.AN_ARRIVAL, ReasonKind.A_SEND, ReasonKind.AN_ANSWER, ReasonKind.EXIT_BARRIER)
"""What a rank's engine goes on doing after its program has exited."""

_WORDS = {
    ReasonKind.A_STORE: "a wait for a symmetric variable",
    ReasonKind.A_LOCK: "a wait for a lock",
    ReasonKind.EXIT_BARRIER: "finalize()",
    ReasonKind.A_NATIVE_REQUEST: "a native request",
    ReasonKind.NOTHING: "a request that is done",
}


class WaitReason(NamedTuple):
    kind: ReasonKind
    peer: int
    """In the world. Negative: any."""
    context: int
    source: int
    tag: int
    size: int
    members: Sequence[int] | None
    """Of the communicator, if this is a message of the program's."""

    def may_be_met_from_outside(self) -> bool:
        """By something other than the ranks' use of our engine. A forked child shares symmetric memory."""
        if self.kind is ReasonKind.A_STORE:
            return has_forked_child()
        return self.kind in (ReasonKind.A_NATIVE_REQUEST, ReasonKind.NOTHING)

    def is_of_collective(self) -> bool:
        return self.members is None and self.kind not in (*_WORDS, ReasonKind.AN_ANSWER)

    def __str__(self) -> str:
        if self.kind in _WORDS:
            return _WORDS[self.kind]
        if self.kind is ReasonKind.AN_ANSWER:
            return "a one-sided operation" + (f" on rank {self.peer}" if self.peer >= 0 else "")
        if self.members is None:
            return "a collective" + (f", for rank {self.peer}" if self.peer >= 0 else "")
        rank = self.members.index(self.peer) if self.peer >= 0 else "ANY_SOURCE"
        tag = self.tag if self.tag >= 0 else "ANY_TAG"
        aside = f" [world rank {self.peer}]" if rank not in (self.peer, "ANY_SOURCE") else ""
        if self.kind in (ReasonKind.A_SEND, ReasonKind.A_REFUSED_SEND):
            return f"Send(dest={rank}, tag={tag}){aside} of {self.size} bytes"
        call = "Probe" if self.kind is ReasonKind.A_PROBE else "Recv"
        under_way = f" of {self.size} bytes, under way" if self.kind is ReasonKind.AN_ARRIVAL else ""
        return f"{call}(source={rank}, tag={tag}){aside}{under_way}"


def read_reasons(view: EngineView, rows: Iterable[tuple[int, int, int, int, int, int]]) -> list[WaitReason]:
    members, one_sided = members_by_context(), view.active_context >> 1
    return [
        WaitReason(
            ReasonKind.AN_ANSWER if context >> 1 == one_sided else ReasonKind(kind),
            peer,
            context,
            source,
            tag,
            size,
            found,
        )
        for kind, peer, context, source, tag, size in rows
        for found in [members.get(context)]
    ]


def abridged(items: Sequence[object], joint: str) -> str:
    more = f"{joint}{len(items) - MOST_SHOWN} more" if len(items) > MOST_SHOWN else ""
    return joint.join(map(str, items[:MOST_SHOWN])) + more


def describe_reasons(reasons: Sequence[WaitReason]) -> str:
    if len({reason.context for reason in reasons}) == 1 and reasons[0].source == _OF_A_COLLECTIVE:
        peers = list(dict.fromkeys(reason.peer for reason in reasons))
        ranks = f"rank{'s' * (len(peers) > 1)} {abridged(peers, ', ')}"
        return f"a collective, for {ranks} (in {method_name(reasons[0].context)})"
    return abridged(reasons, " or ") or "a call that is about to end"


def describe_unreceived(view: EngineView, reasons: Sequence[WaitReason]) -> str:
    """The messages that wait here for a receive, those that come nearest to the needs first."""
    contexts, peers, tags = (
        {getattr(reason, name) for reason in reasons} for name in ("context", "peer", "tag")
    )
    messages = read_reasons(view, view.unreceived(_MOST_SEARCHED))
    messages.sort(key=lambda one: -(one.context in contexts) - (one.peer in peers) - (one.tag in tags))
    awaits_message = any(reason.members is not None for reason in reasons)

    def describe(message: WaitReason) -> str:
        if message.members is None:
            return f"from rank {message.peer}: a message of a collective, or of a freed communicator"
        what = f"tag {message.tag}, {message.size} bytes"
        if message.context in contexts:
            return f"from rank {message.source}: {what}"
        return f"from rank {message.peer}: {what}{', on another communicator' * awaits_message}"

    shown = [describe(message) for message in messages[:MOST_SHOWN]]
    more = ["and more"] * (len(messages) > MOST_SHOWN)
    return f"unreceived {'; '.join(shown + more)}" if messages else ""


def describe_wait(view: EngineView, reasons: Sequence[WaitReason]) -> str:
    unreceived = describe_unreceived(view, reasons)
    return f"rank {view.rank} waits in {describe_reasons(reasons)}{'; ' if unreceived else ''}{unreceived}"


def place_in_program(frame: FrameType | None = None) -> str:
    """The file and line from which the program has called us."""
    frame = frame or sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_PROGRAM:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
