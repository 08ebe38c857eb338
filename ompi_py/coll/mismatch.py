"""Saying how two members' ideas of a collective differ."""

from __future__ import annotations

import enum
from typing import NamedTuple

from .coll import take_mismatch


class Evidence(enum.IntEnum):
    NO_DETAILS = 0
    THIS_CALL = 1
    A_MESSAGE = 2
    EARLIER_CALL = 3
    FORGOTTEN_CALL = 4


# In the order of coll's Operation, followed by OpenSHMEM's scans, and of the kernels' Operator and Element.
_OPERATIONS = (
    "a barrier",
    "a broadcast of {size} bytes from root {root}",
    "a reduce ({operator} of {element}) of {size} bytes to root {root}",
    "an allreduce ({operator} of {element}) of {size} bytes",
    "a gather of {size} bytes each to root {root}",
    "a scatter of {size} bytes each from root {root}",
    "an allgather of {size} bytes each",
    "an alltoall of {size} bytes each",
    "an exclusive scan ({operator} of {element}) of {size} bytes",
    "an inclusive scan ({operator} of {element}) of {size} bytes",
)
_OPERATORS = ("SUM", "PROD", "MAX", "MIN", "BAND", "BOR", "BXOR", "LAND", "LOR", "LXOR")
_ELEMENTS = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float32", "float64", "longdouble", "complex64", "complex128", "clongdouble", "bool"),
)


def _name(names: tuple[str, ...], index: int, otherwise: str) -> str:
    return names[index] if index < len(names) else otherwise


class _Intent(NamedTuple):
    operation: str
    root: int
    operator: str
    element: str
    size: int

    @classmethod
    def unpack(cls, purpose: int, size: int) -> _Intent:
        """The reverse of `purpose_of`."""
        return cls(
            _name(_OPERATIONS, purpose & 15, "another collective"),
            purpose >> 12,
            _name(_OPERATORS, purpose >> 4 & 15, "an operator"),
            _name(_ELEMENTS, purpose >> 8 & 15, "another type"),
            size,
        )

    def __str__(self) -> str:
        return self.operation.format(**self._asdict())

    def differences(self, other: _Intent) -> str:
        if self.operation != other.operation:
            return "operation"
        names = ("operation", "root", "operator", "type", "size")
        return " and ".join(name for name, a, b in zip(names, self, other, strict=True) if a != b)


def describe_mismatch(spans_nodes: bool) -> str:
    """For the OUT_OF_STEP that this thread has just had."""
    mismatch = take_mismatch()
    evidence = Evidence(mismatch["evidence"])
    ours, theirs = _Intent.unpack(**mismatch["ours"]), _Intent.unpack(**mismatch["theirs"])
    peer = f"world rank {mismatch['peer']}" if mismatch["peer"] >= 0 else "another"
    verb = "are" if evidence < Evidence.EARLIER_CALL else "were"
    text = f"the ranks {verb} not in the same collective"
    if evidence >= Evidence.EARLIER_CALL:
        text += " in an earlier call, whose result is therefore wrong"
    if evidence in (Evidence.NO_DETAILS, Evidence.FORGOTTEN_CALL) or ours == theirs:
        return f"{text}; all need the same operation, root, operator, type and size"
    text += (
        f": they differ in {ours.differences(theirs)}. This rank called {ours}, and {peer} called {theirs}"
    )
    if evidence == Evidence.A_MESSAGE or spans_nodes:
        text += " (as seen in one step of the algorithm, which may have a size and root of its own)"
    return text
