"""Compiling a test's own Cython module against the installed packages."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

import ompi_py
from harness.jobs import CHECKOUT
from harness.launchers import mpiexec

INSTALLED = Path(ompi_py.__file__).parents[1]
# Inline functions from the .pxd files are compiled here, so they need the options of the real build.
CYTHON = [
    *(sys.executable, "-m", "cython", "-3", f"-I{INSTALLED}"),
    *("-Xcdivision=True", "-Xauto_pickle=False", "-Xfreethreading_compatible=True"),
]
CC = [
    *shlex.split(os.environ.get("CC") or "cc"),
    *("-O1", "-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-D_GNU_SOURCE=1"),
    "-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION",
    *(f"-I{folder}" for folder in (INSTALLED, sysconfig.get_path("include"), np.get_include())),
]


def _run(commands, folder):
    for command in commands:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr


def compile_extension(source, library, *c_options):
    translated = library.with_suffix(".c")
    _run([[*CYTHON, source, "-o", translated], [*CC, translated, "-o", library, *c_options]], library.parent)
    translated.unlink()


def compile_with_mpicc(source, output, *options):
    mpicc = Path(mpiexec()).with_name("mpicc")  # One from elsewhere would link another MPI.
    _run([[mpicc, "-O2", source, "-o", output, f"-Wl,-rpath,{sys.prefix}/lib", *options]], None)


def build_as_a_user(source, package, folder, cython_options=(), c_options=()):
    """`loops`, from the source and the manual's sample for the package, with no option for our sake."""
    page = (CHECKOUT / "docs" / "how-to" / "compiled-loops.md").read_text()
    samples = re.findall(r"```cython\n(.*?)```", page, re.DOTALL)
    (sample,) = (sample for sample in samples if f"from {package} cimport capi" in sample)
    (folder / "loops.pyx").write_text(f"{source.read_text()}\n\n{sample}")
    options = "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", *c_options
    cython_options = "-3", "-Xfreethreading_compatible=True", *cython_options
    translating = [sys.executable, "-m", "cython", *cython_options, "loops.pyx"]
    _run([translating, [*CC[: CC.index("-O1")], *options, "loops.c", "-o", "loops.so"]], folder)
