"""Message sizes as people write them, and the doubling sweep."""

import re
from fractions import Fraction

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmg])i?)?b?", re.IGNORECASE)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def parse_size(text: str) -> int:
    """Read 8, 8B, 64k, 64KB, 64KiB or 1.5M. Every suffix is a power of 1024."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 8, 64k, 64KiB or 1M")
    size = Fraction(match[1]) * _UNITS[(match[2] or "").lower()]
    if size.denominator != 1:
        raise ValueError(f"{text!r} is not a whole number of bytes")
    return int(size)


def format_size(size: int) -> str:
    """Write 8 B, 1.5 KiB or 64 MiB."""
    step = min(3, max(0, size.bit_length() - 1) // 10)
    return f"{size / 1024**step:g} {('B', 'KiB', 'MiB', 'GiB')[step]}"


def doubling(low: int, high: int) -> tuple[int, ...]:
    """Return low, twice that, and so on up to high."""
    return tuple(low << step for step in range((high // low).bit_length()))


def parse_sweep(text: str, default: tuple[int, ...], element: int) -> tuple[int, ...]:
    """Read MIN:MAX, MIN:, :MAX or MAX. A missing end is the default's; MIN is at least one element."""
    first, _, last = text.rpartition(":")
    if ":" in first or not (first or last):
        raise ValueError(f"{text!r} is not a range; write it like 8:64k")
    low = max(parse_size(first), element) if first else default[0]
    high = parse_size(last) if last else default[-1]
    if low > high:
        raise ValueError(f"{text!r} holds no size: it runs from {low} up to {high}")
    return doubling(low, high)
