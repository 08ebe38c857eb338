"""Checking arguments, for the calls that are written in Python."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..runtime.world import started_world

_KINDS = TypeError, ValueError, OverflowError, MemoryError, KeyError, RuntimeError


def integer(name: str, value: Any) -> int:
    """Also takes an array of one element."""
    try:
        return operator.index(value.item() if getattr(value, "size", None) == 1 else value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


@contextmanager
def naming(call: str) -> Iterator[None]:
    """Put the call and the PE before the message of an error."""
    where = f"{call}() on PE {started_world(call).my_pe}: "
    try:
        yield
    except _KINDS as error:
        text = str(error.args[0]) if error.args else ""
        if type(error) not in _KINDS or text.startswith(where):
            raise
        raise type(error)(where + text) from None
