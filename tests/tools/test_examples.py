"""The examples run as their docstrings say, and their checks can fail."""

import re
from pathlib import Path

import pytest
from harness import CHECKOUT, Layout, run_python

PROGRAMS = Path(__file__).with_name("programs")
EXAMPLES = CHECKOUT / "examples"


def success(method, ranks):
    return rf"Heat by {method}, .*, {ranks} ranks?: matches the serial result\n"


@pytest.mark.parametrize("layout", [Layout(1), Layout(3), Layout(3, ranks_per_node=2)], ids=str)
@pytest.mark.parametrize("method", ["messages", "puts"])
def test_heat_matches_the_serial_result(method, layout):
    result = run_python([EXAMPLES / f"heat_{method}.py"], layout.ranks, mca=layout.mca).check()
    assert re.fullmatch(success(method, layout.ranks), "".join(result.stdout)), result


def test_the_demo_solves_both_ways_and_prints_its_table():
    result = run_python([EXAMPLES / "demo.py"]).check()
    heading = r"\nSend/Recv latency in microseconds, mpi4py on .+\n +size +ompi-py +mpi4py +speed-up\n"
    rows = "".join(rf" *{size}( +\d+\.\d+){{3}}x\n" for size in ("8 B", "64 KiB", "1 MiB"))
    expected = success("messages", 2) + success("puts", 2) + heading + rows
    assert re.fullmatch(expected, "".join(result.stdout)), result


def test_the_demo_fails_if_one_cell_on_another_rank_is_wrong():
    result = run_python([PROGRAMS / "spoil_a_cell.py", EXAMPLES])
    assert result.status != 0
    assert result.stdout[0].count("1 cells DIFFER from the serial result\n") == 2, result


@pytest.mark.parametrize("layout", [Layout(2), Layout(3, ranks_per_node=2)], ids=str)
@pytest.mark.parametrize("name", ["heat_numba", "histogram", "work_queue", "transpose"])
def test_a_one_sided_example_matches_the_serial_result(name, layout):
    result = run_python([EXAMPLES / f"{name}.py"], layout.ranks, mca=layout.mca).check()
    assert re.fullmatch(rf".* {layout.ranks} (PEs|ranks): matches the serial result\n", result.stdout[0]), (
        result
    )


@pytest.mark.parametrize("name", ["histogram", "index_gather", "bucket_sort", "breadth_first"])
def test_an_irregular_example_survives_damage_between_nodes(name):
    mca = {"ranks_per_node": 2, "pml": "csum", "btl_fault_rate": 0.05}
    result = run_python([PROGRAMS / "until_repaired.py", EXAMPLES, name], 3, mca=mca).check()
    assert re.fullmatch(r"(.* 3 PEs: matches the serial result\n)+", result.stdout[0]), result


def test_an_example_fails_if_one_update_is_lost():
    result = run_python([PROGRAMS / "lose_an_update.py", EXAMPLES])
    assert result.status != 0
    assert "1 values DIFFER from the serial result" in result.stdout[0], result
