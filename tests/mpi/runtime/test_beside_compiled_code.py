"""Start-up in a job where not every rank, or not all of a rank, is Python."""

from pathlib import Path

import pytest
from harness import launchers, run_python, run_script
from harness.extensions import compile_with_mpicc

PROGRAMS = Path(__file__).with_name("programs") / "beside_compiled_code"
LATE_IMPORT = ["-m", "ompi_py", PROGRAMS / "late_import.py"]
WHY = "compiled code had started MPI when mpi4py was imported"


@pytest.mark.parametrize("env", [{}, {"MPI4PY_RC_FINALIZE": "no"}], ids=["plain", "rc_variable"])
def test_a_late_import_stays_native_and_the_profile_and_the_checksums_say_so(env):
    result = run_python(LATE_IMPORT, mca={"profile": "on", "pml": "csum"}, env=env).check()
    assert result.stdout == ["0 ['stayed_native']\n", ""]
    assert f"ompi-py profile: nothing was measured on rank 0: {WHY}" in result.stderr[0]
    assert f"pml=csum checks nothing: {WHY}" in result.stderr[0]


def test_after_a_late_import_the_program_can_still_ask_for_the_engine():
    result = run_python([*LATE_IMPORT, "install"], mca={"pml": "ob1"}).check()
    assert (result.stdout, result.stderr) == (["0 []\n1\n", "1\n"], ["", ""])


@pytest.mark.parametrize("mca", [{}, {"ranks_per_node": 1, "profile": "on"}], ids=["one_node", "two_nodes"])
def test_the_python_ranks_of_a_job_with_a_c_rank_use_the_engine(tmp_path, mca):
    compile_with_mpicc(PROGRAMS / "model.c", tmp_path / "model")
    result = run_python([PROGRAMS / "coupled.py", tmp_path / "model"], 3, mca=mca).check()
    assert result.stdout == ["", "1 0 3\n", "1 0 3\n"]
    assert ("ompi-py profile: 2 ranks" in result.stderr[2]) == ("profile" in mca)


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("before", ["is still starting MPI after start_warning=0.2 s", "may never import MPI"]),
        ("after", ["rank 0 is still in the step 'duplicate the world'", "call ompi_py.accelerate(comm)"]),
    ],
    ids=["before", "after"],
)
def test_a_long_start_says_why_once_and_goes_on(when, words):
    rank_env = {
        0: {"OMPI_PY_MCA_start_warning": "0.2"},
        1: {"IS_SLOW": "1", "OMPI_PY_MCA_start_warning": "off"},
    }
    result = run_python([PROGRAMS / "slow_rank.py", when], rank_env=rank_env).check()
    assert result.stdout == ["2\n"] * 2 and result.stderr[1] == ""
    assert [result.stderr[0].count(part) for part in words] == [1, 1]


def test_the_launcher_of_another_mpi_is_an_error_that_names_both():
    """Each library runs alone beside what the other's launcher exports."""
    if launchers.is_open_mpi():
        env, launcher, library = {"PMI_SIZE": 4, "PMI_RANK": 0, "PMI_FD": 99}, "MPICH's", "Open MPI"
    else:
        env, launcher, library = {"OMPI_COMM_WORLD_SIZE": 4, "PMIX_NAMESPACE": "job"}, "Open MPI's", "MPICH"
    result = run_script("from ompi_py import MPI", 1, env=env, launcher=launchers.plain_python())
    started_by, _, loaded = result.stderr[0].splitlines()[-1].partition("but mpi4py has loaded")
    assert result.status != 0 and "4 ranks were started by" in started_by
    assert launcher in started_by and loaded.startswith(f" {library} ")
