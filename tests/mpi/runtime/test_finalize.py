"""When MPI ends, freed receives are over, and a profiling tool gets to write its report."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import run_python, run_script
from harness.extensions import CC

PROGRAMS = Path(__file__).parent / "programs"


@pytest.mark.parametrize("ranks_per_node", [2, 1])
def test_finalize_fills_and_releases_the_buffers_of_freed_receives(ranks_per_node):
    result = run_python([PROGRAMS / "freed_until_finalize.py"], mca={"ranks_per_node": ranks_per_node})
    assert result.check().stdout[0] == "[5, 0, 6, 0]\n"


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    maps = run_script("import mpi4py.MPI; print(open('/proc/self/maps').read())", 1).check().stdout[0]
    libmpi = Path(re.search(r"/\S*/libmpi(ch)?\.so\S*", maps)[0])
    library = tmp_path_factory.mktemp("tool") / "tool.so"
    command = [*CC, PROGRAMS / "pmpi_tool.c", libmpi, f"-Wl,-rpath,{libmpi.parent}", "-o", library]
    subprocess.run(command, check=True, timeout=60)
    return library


@pytest.mark.unshared
@pytest.mark.parametrize(("ending", "call"), [("exit", "MPI_Finalize"), ("Abort", "MPI_Abort")])
def test_a_preloaded_tool_sees_the_end(tool, ending, call):
    result = run_python([PROGRAMS / "end_mpi.py", ending], 1, env={"LD_PRELOAD": tool})
    assert result.stdout[0] == f"the tool saw {call}\n", result
    assert (result.status == 0) == (ending == "exit")


@pytest.mark.unshared
@pytest.mark.parametrize("nodes", [{}, {"ranks_per_node": 1}], ids=["one node", "two nodes"])
def test_a_rank_shuts_down_in_order_when_mpi4py_finalizes(nodes):
    assert run_python([PROGRAMS / "mpi4py_finalizes.py"], mca=nodes).check().stdout == ["", ""]
