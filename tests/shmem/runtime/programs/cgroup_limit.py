"""`cgroup_limit.py LIMIT`: allocates past the limit of the job's cgroup, at once and bit by bit."""

import sys

import pytest

from oshmem_py import shmem

limit = int(sys.argv[1])
with pytest.raises(MemoryError, match="cgroup"):
    shmem.ones(limit // 2, "u1")  # one PE's would fit
arrays = []
with pytest.raises(MemoryError, match="cgroup"):
    while len(arrays) < 24:
        arrays.append(shmem.ones(limit // 48, "u1"))
print(len(arrays) > 0)
arrays.clear()
print(shmem.ones(limit // 12, "u1").all())
