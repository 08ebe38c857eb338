"""`lose_the_data.py IMPL NAME...`: prints those of the benchmarks that notice when their data is lost.

A check that raised would strand the other rank, so here the checks only take notes.
"""

import copy
import json
import sys

import numpy as np
from start import IMPL, NAMES, options
from suite import payload
from suite.catalog import find

noticed, copies, expect = set(), [], payload.expect


def note(*arguments):
    try:
        expect(*arguments)
    except payload.WrongDataError:
        noticed.add(name)


for module in [module for key, module in sys.modules.items() if key.startswith("suite.")]:
    module.expect = note


class LossyComm:
    def __getattr__(self, method):
        def on_copies(*arguments):
            copies.append([each.copy() if isinstance(each, np.ndarray) else each for each in arguments])
            return getattr(job.comm, method)(*copies[-1])

        return on_copies


class LossyShmem:
    def __getattr__(self, call):
        lost = call.startswith(("put", "get", "atomic", "broadcast", "sum_reduce", "collect"))
        return (lambda *arguments: 0) if lost else getattr(job.shmem, call)


for name in NAMES:
    benchmark = find(name, IMPL)
    job = benchmark.start(IMPL)
    lossy = copy.copy(job)
    lossy.comm, lossy.shmem = LossyComm(), LossyShmem()
    lossy.largest, lossy.largest_of_pair = job.largest, getattr(job, "largest_of_pair", None)
    list(benchmark.run(lossy, options(benchmark)))
print(json.dumps(list(noticed)))
