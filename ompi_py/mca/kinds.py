"""The kinds of value that a parameter can have, and their spellings.

`parse` takes text or a Python value and raises ValueError with the reason; the caller adds the name.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

Value = bool | int | float | str

_SWITCH_WORDS = {
    **dict.fromkeys(("1", "on", "true", "t", "yes", "y", "enable", "enabled"), True),
    **dict.fromkeys(("0", "off", "false", "f", "no", "n", "disable", "disabled"), False),
}
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_SECONDS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
}


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The tail of an error message that offers the valid word nearest to `word`."""
    import difflib  # Slow to import, and needed only on the way to an error.

    nearest = difflib.get_close_matches(word, list(valid), n=1, cutoff=0.5)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def format_size(size: int) -> str:
    """A byte count in the largest unit that divides it."""
    for unit in "tgmk":
        if size > 0 and size % _UNITS[unit] == 0:
            return f"{size // _UNITS[unit]} {unit.upper()}iB"
    return f"{size} B"


def _clean(value: object) -> str:
    return str(value).strip().strip("'\"").strip().lower()


class Switch:
    """On or off."""

    def parse(self, value: object) -> bool:
        text = _clean(value)
        if text not in _SWITCH_WORDS:
            raise ValueError(f"expected on or off{suggestion(text, ('on', 'off', 'true', 'false'))}")
        return _SWITCH_WORDS[text]

    def show(self, value: Value) -> str:
        return "on" if value else "off"

    def describe(self) -> str:
        return "on, off"


class Number(NamedTuple):
    """A whole number in a range. `k`, `M`, `G` and `T` are powers of 1024, however they are spelled."""

    lowest: int
    highest: int
    in_bytes: bool = False

    def parse(self, value: object) -> int:
        text = _clean(value).replace("_", "")
        match = re.fullmatch(r"([+-]?)(\d*)(?:\.(\d*))?\s*(?:([kmgt])i?)?(b|bytes?)?", text)
        if match is None or not (match[2] or match[3]) or (match[5] and not self.in_bytes):
            example = "a size such as 4096, 64k or 1.5MiB" if self.in_bytes else "a whole number"
            raise ValueError(f"expected {example}")
        decimals = match[3] or ""
        scaled = int(match[1] + match[2] + decimals) * _UNITS[match[4] or ""]
        number, rest = divmod(scaled, int(10 ** len(decimals)))
        if rest and not (self.in_bytes and match[4]):
            raise ValueError("expected a whole number")
        number += rest > 0
        if not self.lowest <= number <= self.highest:
            raise ValueError(f"expected {self.describe()}")
        return number

    def show(self, value: Value) -> str:
        return format_size(int(value)) if self.in_bytes else str(value)

    def describe(self) -> str:
        return f"{self.show(self.lowest)} to {self.show(self.highest)}"


def _real(text: str, example: str) -> float:
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", text.strip()):
        raise ValueError(f"expected {example}")
    return float(text)


class Chance:
    """From 0 to 1, or a percentage."""

    def parse(self, value: object) -> float:
        text = _clean(value)
        if _SWITCH_WORDS.get(text) is False:
            return 0.0
        chance = _real(text.removesuffix("%"), "a chance such as 0.01, 1e-4 or 2%")
        chance /= 100 if text.endswith("%") else 1
        if chance > 1:
            raise ValueError(f"expected {self.describe()}")
        return chance

    def show(self, value: Value) -> str:
        return f"{value:g}"

    def describe(self) -> str:
        return "0 to 1"


class Duration:
    """Seconds, unless another unit is given. 0 is off."""

    def parse(self, value: object) -> float:
        text = _clean(value)
        if _SWITCH_WORDS.get(text) is False or text in ("none", "never", "inf"):
            return 0.0
        number = text.rstrip("abcdefghijklmnopqrstuvwxyz")
        example = "a time such as 30, 2.5s, 500ms or 10min, or off"
        unit = text[len(number) :]
        if unit not in _SECONDS:
            raise ValueError(f"expected {example}")
        return _real(number, example) * _SECONDS[unit]

    def show(self, value: Value) -> str:
        return f"{value:g} s" if value else "off"

    def describe(self) -> str:
        return "seconds, off"


class Choice(NamedTuple):
    """One of a few words. Where `on` and `off` are given, the spellings of a switch stand for them."""

    words: tuple[str, ...]
    on: str = ""
    off: str = ""

    def parse(self, value: object) -> str:
        text = _clean(value)
        if self.on and text in _SWITCH_WORDS:
            return self.on if _SWITCH_WORDS[text] else self.off
        if text not in self.words:
            raise ValueError(f"expected one of {self.describe()}{suggestion(text, self.words)}")
        return text

    def show(self, value: Value) -> str:
        return str(value)

    def describe(self) -> str:
        return ", ".join(self.words)


class FileName(NamedTuple):
    """A path, kept as it is written. The empty one is off."""

    if_on: str

    def parse(self, value: object) -> str:
        if _clean(value) in ("", "none", *_SWITCH_WORDS):
            return self.if_on if _SWITCH_WORDS.get(_clean(value)) else ""
        if not isinstance(value, str | bytes | os.PathLike) or "\0" in os.fsdecode(value):
            raise ValueError("expected the name of a file, on or off")
        return os.path.expanduser(os.fsdecode(value).strip())

    def show(self, value: Value) -> str:
        return str(value) or "off"

    def describe(self) -> str:
        return "a path, on, off"


class ComponentList(NamedTuple):
    """Components to use (`a,b`) or to leave out (`^a,b`). The value is those that remain, as `a,b`."""

    names: tuple[str, ...]
    noun: str = "component"

    def _read(self, value: object) -> tuple[list[str], bool]:
        """The names in the list, and whether it leaves them out."""
        text = _clean(",".join(map(str, value)) if isinstance(value, list | tuple) else value)
        excluding = text.startswith("^")
        listed = [] if text == "all" else text.replace(",", " ").split()
        if not excluding and "^" in text:
            raise ValueError(f"^ goes before the whole list: {self.noun}s are all named or all left out")
        listed = [word.lstrip("^") for word in listed if word != "^"]
        for word in listed:
            if word not in self.names:
                known = ", ".join(self.names)
                raise ValueError(f"no {self.noun} {word!r} among {known}{suggestion(word, self.names)}")
        return listed, excluding

    def asks_for(self, value: object, name: str) -> bool:
        """By name, and not just by leaving it in."""
        listed, excluding = self._read(value)
        return name in listed and not excluding

    def parse(self, value: object) -> str:
        listed, excluding = self._read(value)
        remaining = [name for name in self.names if not listed or (name in listed) != excluding]
        if not remaining:
            raise ValueError(f"that leaves no {self.noun}")
        return ",".join(remaining)

    def show(self, value: Value) -> str:
        return str(value)

    def describe(self) -> str:
        return f"a list of {', '.join(self.names)}"


Kind = Switch | Number | Chance | Duration | Choice | FileName | ComponentList
