"""Rank 0's report of progress, on standard error."""

import sys
import time

_WIDTH = 30
_SECONDS_PER_FRAME = 0.1
_SECONDS_PER_LINE = 5


class Progress:
    """A launcher hides whether its output is a terminal. So unless told, a long test prints plain lines."""

    def __init__(self, wants_bar: bool | None) -> None:
        self._wants_bar = wants_bar
        self._next = 0.0 if wants_bar else time.monotonic() + _SECONDS_PER_LINE

    def show(self, done: int, total: int) -> None:
        """The full bar stays: a launcher may pass on the table before or after anything that erased it."""
        now = time.monotonic()
        if self._wants_bar is None and now >= self._next:
            self._next = now + _SECONDS_PER_LINE
            print(f"{done} of {total} rounds", file=sys.stderr, flush=True)
        elif self._wants_bar and (done == total or now >= self._next):
            self._next = now + _SECONDS_PER_FRAME
            bar = f"\r[{'#' * (_WIDTH * done // total):.<{_WIDTH}}] {done} of {total} rounds"
            print(bar, end="\n" * (done == total), file=sys.stderr, flush=True)
