"""Type signatures: the sequence of types that a datatype packs, as a tree no larger than its description.

Two sides may describe one sequence in different ways, and a message may end anywhere in the receiver's. So
they compare a polynomial over the type of each byte, which can be had for any prefix without visiting the
bytes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

BYTES = 1 << 8
"""Integers and characters of one byte. Beside it are the bits of `contents.TYPE_NAMES`."""
UNTYPED = 1 << 9
"""MPI.BYTE, MPI.PACKED and what else may stand for anything."""

_MIXED = 512
_PRIME = (1 << 61) - 1
_BASE = 0x1F3D5B79A2C4E68
_BITS = {
    ("b", 1): 1, ("i", 1): BYTES, ("i", 2): 2, ("i", 4): 4, ("i", 8): 8,
    ("f", 2): 16, ("f", 4): 32, ("f", 8): 64, ("f", 12): 128, ("f", 16): 128,
}  # fmt: skip


class Digest(NamedTuple):
    size: int = 0
    types: int = 0
    value: int = 0
    power: int = 1
    """The base, to the power of `size`."""

    def then(self, other: Digest) -> Digest:
        return Digest(
            self.size + other.size,
            self.types | other.types,
            (self.value + other.value * self.power) % _PRIME,
            self.power * other.power % _PRIME,
        )

    def times(self, count: int) -> Digest:
        whole, doubled = Digest(), self
        while count:
            if count & 1:
                whole = whole.then(doubled)
            doubled, count = doubled.then(doubled), count >> 1
        return whole


class Signature:
    __slots__ = ("_digest", "parts", "size", "types")

    def __init__(self, size: int, types: int, parts: tuple[tuple[int, Signature], ...] = ()) -> None:
        """One with a single type has no parts."""
        self.size, self.types, self.parts = size, types, parts
        self._digest = Digest()
        for count, part in parts:
            self._digest = self._digest.then(part.digest(count * part.size))

    def digest(self, size: int) -> Digest:
        """Of the first bytes of any number of items."""
        whole, item = Digest(), self
        while item.parts and size:
            count, size = divmod(size, item.size)
            whole = whole.then(item._digest.times(count))
            for count, part in item.parts:
                if size < count * part.size:
                    break
                whole, size = whole.then(part.digest(count * part.size)), size - count * part.size
            item = part
        return whole.then(Digest(1, item.types, item.types, _BASE).times(size))

    def contents(self, size: int) -> int:
        """The types of the first bytes of any number of items, as contents.pxd has them."""
        if self.types & UNTYPED or not self.parts:
            return 0 if self.types & (UNTYPED | BYTES) else self.types
        _, types, value, _ = self.digest(size)
        return _MIXED | value % (_MIXED - 1) if types & types - 1 else types & ~BYTES


def of_number(kind: str, size: int) -> Signature:
    """`kind` is NumPy's letter."""
    number = ("f", size // 2) if kind == "c" else ("i" if kind == "u" else kind, size)
    return Signature(size, _BITS.get(number, UNTYPED))


def joined(parts: Iterable[tuple[int, Signature]]) -> Signature:
    """So many of each, one after the other."""
    kept = tuple((count, part) for count, part in parts if count and part.size)
    size = types = 0
    for count, part in kept:
        size, types = size + count * part.size, types | part.types
    return Signature(size, types, kept if types & types - 1 and not types & UNTYPED else ())
