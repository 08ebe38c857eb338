"""Compiles the probes: Cython modules that open the installed engine's C interfaces to the tests."""

import functools
import hashlib
import importlib.util
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import Cython
import numpy as np
import pytest
from harness.extensions import CC, CYTHON, INSTALLED, compile_extension
from harness.once import make_once

SOURCES = sorted(Path(__file__).parent.glob("*.pyx"))


def fingerprint():
    """Of all that goes into the probes, apart from where it is installed."""
    options = [option for option in (*CYTHON[1:], *CC) if not option.startswith("-I")]
    digest = hashlib.sha256(repr([options, sys.version, Cython.__version__, np.__version__]).encode())
    headers = [path for kind in ("pxd", "h") for path in sorted(INSTALLED.glob(f"o*_py/**/*.{kind}"))]
    for path in (*SOURCES, *headers):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def load(folder, name):
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def probes(pytestconfig):
    """The folder of the compiled probes, which is kept from run to run while they are current."""
    folder = pytestconfig.cache.mkdir("probes") / fingerprint()
    for outdated in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)
    folder.mkdir(exist_ok=True)

    def build(source):
        make_once(folder / f"{source.stem}.so", functools.partial(compile_extension, source))

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, SOURCES))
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
