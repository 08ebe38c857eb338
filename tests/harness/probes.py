"""Compiles the probes: Cython modules that open the installed engine's C interfaces to the tests."""

import functools
import hashlib
import importlib.util
import shutil
import sys

import Cython
import numpy as np
import pytest

from harness.extensions import CC, CYTHON, INSTALLED, compile_extension
from harness.once import make_once


def fingerprint(source):
    """Of all that goes into a probe, apart from where it is installed."""
    options = [option for option in (*CYTHON[1:], *CC) if not option.startswith("-I")]
    digest = hashlib.sha256(repr([options, sys.version, Cython.__version__, np.__version__]).encode())
    headers = [path for kind in ("pxd", "h") for path in sorted(INSTALLED.glob(f"o*_py/**/*.{kind}"))]
    for path in (source, *headers):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:16]


@pytest.fixture(scope="session")
def build_probe(pytestconfig):
    """Gives the folder of a compiled probe, which is kept from run to run while it is current."""

    def build(source):
        folder = pytestconfig.cache.mkdir(source.stem) / fingerprint(source)
        for outdated in set(folder.parent.iterdir()) - {folder}:
            shutil.rmtree(outdated, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        make_once(folder / f"{source.stem}.so", functools.partial(compile_extension, source))
        return folder

    return build


@pytest.fixture(scope="session")
def load_probe(build_probe):
    """Gives a probe as a module of this process."""

    @functools.cache
    def load(source):
        spec = importlib.util.spec_from_file_location(source.stem, build_probe(source) / f"{source.stem}.so")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load
