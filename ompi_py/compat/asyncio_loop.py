"""Whether anything else could still happen in an event loop.

Checked on the selector loop of CPython 3.10 to 3.14. Of any other, it is assumed that something could.
"""

import sys


def has_only_the_await_left() -> bool:
    """In the running loop: one task, the timer and the descriptor of its `await`, and the loop's own pipe."""
    asyncio = sys.modules["asyncio"]
    loop = asyncio.get_running_loop()
    try:
        timers = sum(not timer.cancelled() for timer in loop._scheduled)
        has_more = loop._ready or loop._signal_handlers or timers > 1 or len(loop._selector.get_map()) > 2
    except AttributeError:
        return False
    return not has_more and len(asyncio.all_tasks()) == 1
