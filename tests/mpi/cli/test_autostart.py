"""OMPI_PY_AUTOSTART, which the installed package's .pth file looks at."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import launchers, run_python

PROGRAM = Path(__file__).with_name("programs") / "runner" / "autostarted.py"


def python(value, code, folder):
    env = os.environ | {"OMPI_PY_AUTOSTART": value} if value is not None else None
    return subprocess.run([sys.executable, "-c", code], env=env, cwd=folder, capture_output=True, text=True)


def test_a_program_its_spawned_workers_and_its_children_get_the_engine():
    spawning = launchers.able_to_spawn()
    launcher = launchers.Launcher(spawning.command, spawning.env | {"OMPI_PY_AUTOSTART": "1"})
    assert run_python([PROGRAM], 1, launcher=launcher).check().stdout == ["1 [1, 1]\n1\n"]


@pytest.mark.unit
@pytest.mark.parametrize("value", [None, ""])
def test_unset_it_imports_nothing(value, tmp_path):
    code = "import sys; print([name for name in sys.modules if 'mpi' in name.replace('compi', '')])"
    assert python(value, code, tmp_path).stdout == "[]\n"


@pytest.mark.unit
@pytest.mark.parametrize(("value", "is_on"), [(" On ", True), ("true", True), ("0", False), ("OFF", False)])
def test_it_takes_a_switchs_spellings_and_loads_nothing_before_mpi4py(value, is_on, tmp_path):
    code = (
        "import sys; assert not {'numpy', 'mpi4py'} & set(sys.modules); "
        "import mpi4py; mpi4py.rc.initialize = False; import mpi4py.MPI; "
        "print('ompi_py.runtime' in sys.modules)"
    )
    assert python(value, code, tmp_path).stdout == f"{is_on}\n"


@pytest.mark.unit
def test_a_bad_value_stops_only_a_program_that_uses_mpi(tmp_path):
    done = python("maybe", "print('running'); import mpi4py.MPI", tmp_path)
    assert (done.returncode, done.stdout) == (1, "running\n")
    assert "ParameterError: environment OMPI_PY_AUTOSTART: bad value 'maybe'" in done.stderr
