"""Numba's entry point. Numba calls it in every program that compiles anything, so by itself it loads nothing.

The calls are registered once both Numba and `shmem` are in use, in whichever order that comes about.
"""

_arrived: set[str] = set()


def announce(party: str = "numba") -> None:
    is_news = party not in _arrived
    _arrived.add(party)
    if is_news and _arrived == {"numba", "shmem"}:
        from .api.jit import register

        register()
