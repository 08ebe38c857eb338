"""Compiles the probes: Cython modules that open the installed engine's C interfaces to the tests."""

import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ompi_py

INSTALLED = Path(ompi_py.__file__).parents[1]
# Inline functions from the .pxd files are compiled here, so they need the options of the real build.
CYTHON = [sys.executable, "-m", "cython", "-3", "-Xcdivision=True", "-Xauto_pickle=False", f"-I{INSTALLED}"]
CC = [
    *shlex.split(os.environ.get("CC") or "cc"),
    *("-O1", "-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-D_GNU_SOURCE=1"),
    "-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION",
    *(f"-I{folder}" for folder in (INSTALLED, sysconfig.get_path("include"), np.get_include())),
]


def build(source, folder):
    translated, library = f"{source.stem}.c", f"{source.stem}.so"
    for command in ([*CYTHON, source, "-o", translated], [*CC, translated, "-o", library]):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr


def load(folder, name):
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def probes(tmp_path_factory):
    """The folder of the compiled probes."""
    folder = tmp_path_factory.mktemp("probes")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda source: build(source, folder), Path(__file__).parent.glob("*.pyx")))
    return folder


@pytest.fixture(scope="session")
def channel(probes):
    return load(probes, "channel_probe")


@pytest.fixture(scope="session")
def matching(probes):
    return load(probes, "matching_probe")


@pytest.fixture(scope="session")
def copying(probes):
    return load(probes, "copy_probe")
