"""Finding the message that a receive would have got, had both sides used our engine or both MPI.

A sighting must last before it counts, since the true message may be on its way by the other route.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..compat.mpi4py_types import original
from ..errors import MIXING_REMEDY, MixedTrafficError
from ..pml.wait_reasons import ReasonKind
from ..runtime import reports
from .introspect import EngineView
from .wait_reasons import WaitReason, describe_reasons

if TYPE_CHECKING:
    from mpi4py.MPI import Comm, Request

LASTING_SECONDS = 1.0
_PROBES = 3  # A library may need one call to notice a message, and another to finish with it.
_MOST_SEARCHED = 10_000
_MOST_REMEMBERED = 1000

native_by_context: Callable[[int], Comm | None] = dict[int, "Comm"]().get
"""Set by `binding.communicator`, once there are communicators."""
probing = threading.RLock()
"""Held while we use a communicator that another thread might free."""


class Envelope(NamedTuple):
    context: int
    source: int
    tag: int
    """Negative, like the source: any."""

    def matches(self, message: Envelope) -> bool:
        return self.context == message.context and all(
            own < 0 or own == other for own, other in zip(self[1:], message[1:], strict=True)
        )


def _native_message(wanted: Envelope) -> str:
    from mpi4py import MPI

    status, probe = MPI.Status(), original(MPI.Comm, "Iprobe")
    source = MPI.ANY_SOURCE if wanted.source < 0 else wanted.source
    tag = MPI.ANY_TAG if wanted.tag < 0 else wanted.tag
    with probing:
        comm = native_by_context(wanted.context)
        if comm is None or not any(probe(comm, source, tag, status) for _ in range(_PROBES)):
            return ""
        size, name = status.Get_count(MPI.BYTE), comm.Get_name() or "its communicator"
    return (
        f"rank {status.source} has sent it a message through the MPI library "
        f"(tag {status.tag}, {size} bytes, on {name})"
    )


def find_native_message(reasons: Sequence[WaitReason]) -> str:
    """In words, if one would end such a wait."""
    receives: dict[int, dict[Envelope, WaitReason]] = {}
    for reason in reasons:
        if reason.kind in (ReasonKind.A_RECEIVE, ReasonKind.A_PROBE) and reason.members is not None:
            wanted = Envelope(reason.context, reason.source, reason.tag)
            receives.setdefault(reason.context, {})[wanted] = reason
    for context, awaited in receives.items():
        if len(awaited) == 1 or _native_message(Envelope(context, -1, -1)):
            for wanted, reason in awaited.items():
                if message := _native_message(wanted):
                    return f"waits in {describe_reasons([reason])}, and {message}"
    return ""


def mixed_traffic_error(rank: int, finding: str) -> MixedTrafficError:
    reports.note_mixed_traffic()
    return MixedTrafficError(f"rank {rank} {finding}. {MIXING_REMEDY}")


class Polls:
    """Calls that poll in vain come here a few times a second."""

    def __init__(self, view: EngineView) -> None:
        self._view = view
        self._sightings: dict[Envelope, tuple[object, float]] = {}

    def _note(self, call: str, wanted: Envelope, message: str, is_pending: Callable[[], bool]) -> None:
        """Any traffic of ours begins the count again: an earlier poll may have got its message."""
        if not message or len(self._sightings) > _MOST_REMEMBERED:
            self._sightings.pop(wanted if not message else next(iter(self._sightings)), None)
            return
        state, now = (message, self._view.activity()), time.monotonic()
        seen, since = self._sightings.get(wanted, (None, now))
        self._sightings[wanted] = state, since if seen == state else now
        if seen == state and now - since >= 2 * LASTING_SECONDS and is_pending():
            raise mixed_traffic_error(self._view.rank, f"keeps calling {call}() in vain, and {message}")

    def of_ours(self, call: str, envelopes: Iterable[tuple[int, int, int]]) -> None:
        wanted = {Envelope(*envelope) for envelope in envelopes}
        contexts = {each.context for each in wanted}
        busy = {context for context in contexts if _native_message(Envelope(context, -1, -1))}
        for each in wanted:
            self._note(call, each, _native_message(each) if each.context in busy else "", lambda: True)

    def of_native(self, call: str, envelope: tuple[int, int, int], request: Request) -> None:
        """For a persistent receive that was made native. Only MPI knows whether C has started it."""
        wanted, message = Envelope(*envelope), ""
        for _, _, context, source, tag, size in self._view.unreceived(_MOST_SEARCHED):
            if wanted.matches(Envelope(context, source, tag)):
                message = (
                    f"rank {source} has sent it a message from Python (tag {tag}, {size} bytes), which this "
                    "request cannot get, since its handle was asked for"
                )
                break
        self._note(call, wanted, message, lambda: not request.Get_status())
