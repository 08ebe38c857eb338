"""Threads that start together, for cases that look for races."""

import sys
import sysconfig
import threading

import pytest

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
only_without_the_gil = pytest.mark.skipif(not IS_FREE_THREADED, reason="this Python has a GIL")


def together(work, count=4):
    """What `work(index)` gives in each thread. A failure is raised at once, as the rest may never end."""
    assert not (IS_FREE_THREADED and sys._is_gil_enabled()), "something has turned the GIL on"
    start, ended = threading.Barrier(count), threading.Semaphore(0)
    results, failures = [None] * count, []

    def run(index):
        start.wait()
        try:
            results[index] = work(index)
        except BaseException as error:
            failures.append(error)
        ended.release()

    threads = [threading.Thread(target=run, args=[index], daemon=True) for index in range(count)]
    for thread in threads:
        thread.start()
    for _ in threads:
        ended.acquire()
        if failures:
            raise failures[0]
    for thread in threads:
        thread.join()
    return results
