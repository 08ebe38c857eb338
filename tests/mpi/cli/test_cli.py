"""The `ompi-py` command."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import ompi_py
from ompi_py.mca.table import FRAMEWORKS, PARAMETERS

MAIN = [sys.executable, "-c", "import sys; from ompi_py.cli.main import main; sys.exit(main())"]
SCRIPT = shutil.which("ompi-py", path=os.path.dirname(sys.executable))
CHANGES = {"OMPI_PY_MCA_btl": "^shm", "OMPI_PY_MCA_PML_EAGER_LIMIT": "4k"}


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, command=(SCRIPT,) if SCRIPT else MAIN, stdout=subprocess.PIPE, **variables):
        env = {name: value for name, value in os.environ.items() if "OMPI_PY_MCA_" not in name.upper()}
        options = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True, "timeout": 60}
        return subprocess.run([*command, *arguments], cwd=tmp_path, env=env | variables, **options)

    return run


def test_text_shows_the_mpi_every_component_and_every_parameter(cli):
    done = cli("info", **CHANGES)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.match(
        rf"ompi-py {ompi_py.__version__}, mpi4py 4\S+\nMPI: .+ [\d.]+ \(MPI \d\.\d\)\n", done.stdout
    )
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    for name, framework in FRAMEWORKS.items():
        first = lines.index(f"{name}: {framework.help}") + 1
        for line, component in zip(lines[first:], framework.components, strict=False):
            note = " (left out)" if (name, component.name) in (("btl", "shm"), ("pml", "csum")) else ""
            assert line == f"{component.name} {component.priority} {component.help}{note}"
    shown = dict(line.split(" = ") for line in lines if " = " in line)
    assert list(shown) == list(PARAMETERS)
    assert shown["btl"] == "self,mpi [environment OMPI_PY_MCA_btl]"
    assert shown["pml_eager_limit"] == "4 KiB [environment OMPI_PY_MCA_PML_EAGER_LIMIT]"
    assert shown["timing"] == "off [default]"


def test_json_gives_values_and_their_sources(cli):
    done = cli("info", "--json", **CHANGES)
    assert (done.returncode, done.stderr) == (0, "")
    info = json.loads(done.stdout)
    assert info["version"] == ompi_py.__version__
    assert os.path.isfile(info["mpi"]["module"])
    assert list(info["components"]) == list(FRAMEWORKS)
    btl = [(entry["name"], entry["priority"], entry["enabled"]) for entry in info["components"]["btl"]]
    assert btl == [("self", 100, True), ("shm", 50, False), ("mpi", 10, True)]
    expected = {name: (parameter.default, "default") for name, parameter in PARAMETERS.items()}
    expected["btl"] = "self,mpi", "environment OMPI_PY_MCA_btl"
    expected["pml_eager_limit"] = 4096, "environment OMPI_PY_MCA_PML_EAGER_LIMIT"
    assert {name: (entry["value"], entry["source"]) for name, entry in info["parameters"].items()} == expected


def test_info_does_not_start_mpi(cli):
    program = "from ompi_py.cli.main import main; main(); from mpi4py import MPI; print(MPI.Is_initialized())"
    done = cli("info", command=[sys.executable, "-c", program], MPI4PY_RC_INITIALIZE="1")
    assert done.stdout.endswith("\nFalse\n"), done.stderr


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"OMPI_PY_MCA_preconect": "1"}, "no parameter 'preconect'; did you mean 'preconnect'?"),
        ({"OMPI_PY_MCA_btl_shm_cells": "-1"}, "bad value '-1' for btl_shm_cells: expected 0 to 4096"),
    ],
)
def test_a_bad_environment_is_one_line_on_stderr(cli, variables, complaint):
    done = cli("info", "--json", **variables)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(
        f"ompi-py: environment {next(iter(variables))}: .*{re.escape(complaint)}\n", done.stderr
    )


def test_without_an_mpi_library_it_says_how_to_get_one(cli):
    hidden = "import sys; sys.modules['mpi4py.MPI'] = None; "
    done = cli("info", command=[sys.executable, "-c", hidden + MAIN[-1]])
    assert (done.returncode, done.stderr) == (1, "")
    assert "pip install mpich" in done.stdout
    assert "pml_eager_limit = 64 KiB" in done.stdout


def test_a_reader_that_leaves_early_is_no_error(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = cli("info", stdout=pipe)
    assert (done.returncode, done.stderr) == (0, "")


def test_version(cli):
    assert cli("--version").stdout == f"ompi-py {ompi_py.__version__}\n"


def test_no_command_gives_the_usage(cli):
    done = cli()
    assert done.returncode == 2
    assert done.stderr.startswith("usage: ompi-py")


def test_the_package_and_its_metadata_have_one_version():
    assert importlib.metadata.version("ompi-py") == ompi_py.__version__
