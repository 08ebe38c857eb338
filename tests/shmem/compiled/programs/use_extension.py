"""`use_extension.py FOLDER`: checks every function of loops.pyx, which is compiled in that folder."""

import sys

import numpy as np
import pytest
from harness.data import assert_same, neighbours

sys.path.append(sys.argv[1])
import loops

with pytest.raises(RuntimeError, match="OpenSHMEM has not been started"):
    loops.put(np.zeros(1, int), np.zeros(1, int), 0, 1)
assert "mpi4py.MPI" not in sys.modules
from oshmem_py import shmem
from oshmem_py.compiled import replay

me, pes, in_python = shmem.my_pe(), shmem.n_pes(), replay.replay
left, right = neighbours(me, pes)
backwards = shmem.TEAM_WORLD.split_strided(pes - 1, -1)
replay.replay = None  # Valid calls need no help from Python.

for size in 2, 50_000:
    mine, theirs = np.arange(size) + me / 4, np.arange(size) + left / 4
    inbox, fetched = shmem.zeros((2, size)), np.zeros(size)
    assert loops.transfer(inbox, mine, fetched, shmem.new_signal()) == (7, 10, mine[-1])
    assert_same(inbox, [[-0.5, *theirs[1:]], theirs])
    assert_same(fetched, [-0.5, *mine[1:]])

words = shmem.full(3, 7, np.uint32)
assert loops.update(words, pes - 1 - right, backwards.create_ctx()) == [
    0x11D,
    2**32 - 1,
    3,
    5,
    6,
    14,
    10,
    9,
]
shmem.barrier_all()
assert words.tolist() == [7, 9, 7]

values = np.array([[pe + 3, 1 - 3 * pe] for pe in range(pes)], np.int16)
results, roots = shmem.zeros((8, 2), np.int16), shmem.array([1j])
loops.combine(results, shmem.array(values[me]), roots, backwards)
ufuncs = np.add, np.multiply, np.maximum, np.minimum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
assert_same(results, [*(ufunc.reduce(values) for ufunc in ufuncs), values[-1]])
assert roots[0] == 1j**pes

flag = shmem.array([-2], np.int16)
for value in -3, -2, 1:
    assert loops.compare(flag, value) == [shmem.test(flag, cmp, value) for cmp in shmem.CMP]
loops.in_a_native_thread(shmem.zeros(2, int))
bins = shmem.zeros(2, int)
loops.count(bins, np.array([0, pes, pes + 1, 0]))
assert bins.tolist() == [[2 * pes, pes], [0, pes], [0, 0]][me]

replay.replay = in_python
target, ones = shmem.zeros(4, int), np.ones(5, int)
for error, problem, *arguments in (
    (ValueError, "not symmetric", ones, ones, right, 1),
    (ValueError, "reaches outside its block", target, ones, right, 5),
    (ValueError, "size -1 is out of range", target, ones, right, -1),
    (ValueError, f"size {2**61} is out of range", target, ones, right, 2**61),
    (ValueError, "pe -1 is out of range", target, ones, -1, 1),
    (TypeError, "source must be", target, None, right, 1),
    (TypeError, "ctx must be", target, ones, right, 1, backwards),
):
    with pytest.raises(error, match=rf"put\(\) on PE {me}: .*{problem}"):
        loops.put(*arguments)
unraised = []
sys.unraisablehook = lambda event: unraised.append(str(event.exc_value))
loops.fail_in_a_native_thread(target)
assert len(unraised) == 1 and "pe -1 is out of range" in unraised[0]
loops.put(target, None, right, 0)
shmem.barrier_all()
assert not target.any()
