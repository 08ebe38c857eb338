"""What the writer knows of a program: its text, and which receive takes which message.

Between two ranks, matching follows from the order of each one's calls, whatever the timing. So the model
needs only that ANY_SOURCE is used where a single rank can send a match.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

SHARED_TAGS = (0, 1, 32767)
OBJECT = "object"


def private_tag(rank):
    """No other rank sends with it."""
    return 100 + rank


class Cargo(NamedTuple):
    code: str  # NumPy's, or OBJECT.
    count: int


@dataclass(eq=False)
class Communicator:
    name: str
    members: list  # Their ranks in the world, which are the only ranks that the model uses.
    is_routed: bool  # Whether our engine is to carry it, in the run that uses our engine.
    ring_step: int | None = None  # If set, each member sends only to the one this far ahead.
    is_freed: bool = False
    unmatched: list = field(default_factory=list)

    def ahead_of(self, rank, step):
        return self.members[(self.members.index(rank) + step) % len(self.members)]


@dataclass(eq=False)
class Operation:
    comm: Communicator
    rank: int
    peer: int
    sends: bool
    tag: int | None  # None is ANY_TAG.
    number: int  # The program calls its request r7, its parcel p7 and its message m7.
    cargo: Cargo | None = None
    mode: str = ""  # The letter before "send".
    is_matched: bool = False
    is_compound: bool = False  # An Isendrecv or a collective, which may not be cancelled or freed.
    taker: "Operation | None" = None  # The receive whose matched probe holds this send.

    def find_partner(self):
        for other in self.comm.unmatched:
            is_opposite = (other.rank, other.peer, other.sends) == (self.peer, self.rank, not self.sends)
            if is_opposite and (self.tag == other.tag or None in (self.tag, other.tag)):
                return other
        return None

    def enter(self):
        """Take part in matching."""
        partner = self.find_partner()
        self.is_matched = partner is not None
        if partner is None:
            self.comm.unmatched.append(self)
        else:
            self.comm.unmatched.remove(partner)
            partner.is_matched = True

    @property
    def will_complete(self):
        return self.is_matched or self.mode == "b"

    @property
    def cannot_complete(self):
        return not self.is_matched and self.taker is None and (self.mode == "s" or not self.sends)


@dataclass
class Program:
    seed: int
    lines: list  # Each rank's.
    routed_sends: list  # How many messages each rank sends on routed communicators, collectives aside.
    routed_collectives: list  # How many of its collectives are our engine's in every layout.
    barrier_sends: list  # The most that its routed Ibarriers may add to its messages, at a time of their own.

    def __str__(self):
        text = [f"# Seed {self.seed}, on {len(self.lines)} ranks."]
        for rank, lines in enumerate(self.lines):
            text += [f"# Rank {rank}", *(f"{number:4}  {line}" for number, line in enumerate(lines, 1))]
        return "\n".join(text)
