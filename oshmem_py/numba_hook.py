"""Numba's entry point. Numba calls it in every program that compiles anything, so by itself it loads nothing.

The calls are registered once both Numba and `shmem` are in use, in whichever order that comes about.
"""

import warnings

_arrived: set[str] = set()


def announce(party: str = "numba") -> None:
    is_news = party not in _arrived
    _arrived.add(party)
    if is_news and _arrived == {"numba", "shmem"}:
        try:
            from .api.jit import register

            register()
        except Exception as error:  # The program may use each without the other.
            warnings.warn(f"shmem's calls will not compile in this version of Numba: {error!r}", stacklevel=2)
