"""The parameter type_check."""

from harness import run_script

SCRIPT = """
import numpy as np
from ompi_py import MPI
try:
    MPI.COMM_WORLD.Sendrecv(np.zeros(1, "i8"), 0, 0, np.zeros(1), 0)
except MPI.Exception:
    print("raised")
"""


def test_the_check_can_be_turned_off():
    assert run_script(SCRIPT, 1).check().stdout == ["raised\n"]
    assert run_script(SCRIPT, 1, mca={"type_check": "Off"}).check().stdout == [""]
