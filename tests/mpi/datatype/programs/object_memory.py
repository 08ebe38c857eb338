"""Rank 0 prints by how many MiB each call raised each rank's peak of memory. The object holds 128."""

import json
import pickle
import re
from pathlib import Path

import numpy as np

from ompi_py import MPI

world, MIB = MPI.COMM_WORLD, 1 << 20


def in_use(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


def growth(call):
    Path("/proc/self/clear_refs").write_text("5")
    before = in_use("VmRSS")
    result = call()
    return in_use("VmHWM") - before, result


obj = {
    "a": np.ones(48 * MIB, "u1"),
    "b": [np.ones((1024, 5 * 1024), order="F"), pickle.dumps([bytes(40 * MIB)], 5)],
}
calls = {
    "send": lambda: world.recv() if world.rank else world.send(obj, 1),
    "isend": lambda: world.irecv().wait() if world.rank else world.isend(obj, 1).wait(),
    "bcast": lambda: world.bcast(obj),
    "scatter": lambda: world.scatter([None, obj]),
}
report = {name: growth(call)[0] for name, call in calls.items()}
before = in_use("VmRSS")
kept = world.bcast(obj)["a"]
report["kept"] = in_use("VmRSS") - before
reports = world.gather(report)
if reports:
    print(json.dumps({name: [one[name] for one in reports] for name in report}))
