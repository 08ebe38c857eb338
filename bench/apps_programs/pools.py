"""Using schwimmbad's pool more than once in a job."""

from collections.abc import Callable
from typing import Any, TypeVar

from schwimmbad import MPIPool  # type: ignore[import-not-found]

Result = TypeVar("Result")


def on_pool(work: Callable[[Any], Result]) -> Result | None:
    """Collective. Rank 0 gets `work(pool)`, and the others serve it and get None."""
    try:
        pool = MPIPool()
    except SystemExit:  # how a worker leaves the constructor once the pool closes
        return None
    with pool:
        result = work(pool)
    pool.workers.clear()  # or it would dismiss them again at exit
    return result
