"""`bad_starts.py JSON`: tries each bad start, then a good one, and prints what it saw."""

import json
import os
import sys

import numpy as np
from harness.data import assert_same, noise
from harness.observing import engine
from mpi4py import MPI

import ompi_py

world, seen = MPI.COMM_WORLD, {}
for case, (ranks, settings, _) in json.loads(sys.argv[1]).items():
    variables = {"OMPI_PY_MCA_" + name: value for name, value in settings.items() if world.rank in ranks}
    os.environ.update(variables)
    try:
        ompi_py.install()
    except ompi_py.ParameterError as error:
        seen[case] = str(error)
    for variable in variables:
        del os.environ[variable]
    os.environ.update(OMPI_PY_MCA_pml="ob1")

os.environ.update(OMPI_PY_MCA_pml_free_list_num="20", OMPI_PY_MCA_SEGMENT="posix")
ompi_py.configure(pml_free_list_num=30 + world.rank, pml_eager_limit=1000 * world.rank + 8, pml="ob1")
ompi_py.install()
seen["engine"] = engine()
try:
    ompi_py.configure(pml_free_list_num=40)
except ompi_py.ParameterError as error:
    seen["too_late"] = str(error)
incoming = np.empty(1500, np.uint8)
world.Sendrecv(noise(1500), (world.rank + 1) % 3, recvbuf=incoming)
assert_same(incoming, noise(1500))
seen["rendezvous_sends"] = engine()["rendezvous_sends"]
print(json.dumps(seen))
