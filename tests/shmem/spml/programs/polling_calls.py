"""PE 0 polls with each call in turn, for a value that PE 1 sets after some round trips."""

import warnings

import mpi4py

mpi4py.rc.thread_level = "funneled"
warnings.simplefilter("ignore")
from oshmem_py import shmem

me, words, flag, lock = shmem.my_pe(), shmem.zeros((8, 1), int), shmem.new_signal(), shmem.new_lock()
copy = words[0].copy()
polls = (
    lambda: shmem.signal_fetch(flag),
    lambda: shmem.atomic_fetch(words[1], me),
    lambda: shmem.test_any(words[2], "==", 1) is not None,
    lambda: shmem.atomic_compare_swap(words[3], 1, 1, me),
    lambda: shmem.g(words[4], me),
    lambda: shmem.get(copy, words[5], me) or copy[0],
    lambda: flag[0] == 7,
    lambda: not shmem.test_lock(lock),
)
if me == 1:
    shmem.set_lock(lock)
for word, has_arrived in zip(words, polls, strict=True):
    shmem.barrier_all()
    if me == 1:
        for _ in range(3):  # Each round trip needs another turn of PE 0, which is polling by now.
            shmem.atomic_fetch(word, 0)
        if has_arrived is polls[-1]:
            shmem.clear_lock(lock)
        shmem.signal_add(flag, 1, 0)
        shmem.atomic_set(word, 1, 0)
    while me == 0 and not has_arrived():
        pass
with shmem.TEAM_WORLD.split_strided() as team:
    shmem.barrier_all()
    print(shmem.query_thread().name, team.n_pes(), shmem.g(words[7], 0))
shmem.barrier_all()
