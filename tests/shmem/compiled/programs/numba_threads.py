"""Destroys teams and finalizes under Numba's threads, then interrupts a wait that catches everything."""

import signal
import threading
import time

import numba

from ompi_py.diagnose.introspect import current_wait
from oshmem_py import shmem


@numba.njit(nogil=True)
def work(words, team):
    try:
        shmem.sync(team)
    except Exception:
        words[1] = 1
        return
    while True:
        try:
            shmem.get(words[1:], words[:1], 0)
        except Exception:
            return


for _ in range(8):
    team, words = shmem.TEAM_WORLD.split_strided(), shmem.zeros(2, int)
    workers = []
    if shmem.my_pe() == 0:
        words[0] = 1
        for _ in range(2):
            workers.append(threading.Thread(target=work, args=(words, shmem.Team(team))))
            workers[-1].start()
        while not words[1]:  # One is refused because the other is inside the collective.
            time.sleep(0.01)
        team.destroy()
        shmem.barrier_all()
    else:
        shmem.barrier_all()
        shmem.sync(team)
    shmem.finalize()
    for worker in workers:
        worker.join()
    shmem.init()


@numba.njit("void(i8[::1])")
def wait(word):
    try:  # noqa: SIM105  # Numba cannot compile `suppress`.
        shmem.wait_until(word, "==", 1)
    except Exception:
        pass


def interrupt_a_wait(*_):
    if current_wait():
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt


word = shmem.zeros(1, int)
signal.signal(signal.SIGALRM, interrupt_a_wait)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    wait(word)
    time.sleep(1000)
except KeyboardInterrupt:
    print("interrupted")
