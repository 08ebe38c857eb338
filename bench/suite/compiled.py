"""Compiles the suite's small C and Cython sources on first use, into bench/build/."""

import hashlib
import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

SOURCES = Path(__file__).resolve().parent
BUILD = SOURCES.parent / "build"
CC = tuple(shlex.split(os.environ.get("CC") or "cc"))


def shared_library(name: str, compiler: Sequence[str] = CC, version: str = "") -> Path:
    """Return the library built from the source file `name`, for this Python, NumPy and `version`."""
    source = SOURCES / name
    versions = f"{sysconfig.get_config_var('SOABI')} {np.__version__} {compiler} {version}"
    digest = hashlib.sha256(source.read_bytes() + versions.encode()).hexdigest()[:12]
    library = BUILD / f"{source.stem}-{digest}.so"
    if library.exists():
        return library

    # Ranks may build at the same time, so each works apart and renames its result into place.
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        if source.suffix == ".pyx":
            if importlib.util.find_spec("Cython") is None:
                raise ModuleNotFoundError(f"{name} needs Cython", name="Cython")
            generated = Path(scratch, f"{source.stem}.c")
            translate = [sys.executable, "-m", "cython", "--module-name", source.stem]
            subprocess.run([*translate, source, "-o", generated], check=True)
            source = generated
        built = Path(scratch, library.name)
        flags = ["-O3", "-DNDEBUG", "-shared", "-fPIC", "-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION"]
        includes = [f"-I{sysconfig.get_path('include')}", f"-I{np.get_include()}"]
        subprocess.run([*compiler, *flags, *includes, source, "-o", built], check=True)
        built.replace(library)
    return library


def extension(name: str) -> ModuleType:
    """Import the module built from the Cython file `name`."""
    spec = importlib.util.spec_from_file_location(Path(name).stem, shared_library(name))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
