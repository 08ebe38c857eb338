"""Finding the compiled modules. Those of a folder share one library, since each library costs time to load.

On a cluster's file system, where every rank opens every file, that cost is many times higher.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec


@functools.cache
def _libraries_in(package: str) -> dict[str, str]:
    """For each compiled module of a package, the path of its library."""
    library = importlib.util.find_spec(f"{package}._{package.replace('.', '_')}")
    source = sys.modules[package].__file__
    if library is None or library.origin is None or source is None:
        return {}
    names = (name for name in os.listdir(os.path.dirname(source)) if name.endswith(".pyx"))
    return {name.removesuffix(".pyx"): library.origin for name in names}


class Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        if not package.startswith(("ompi_py.", "oshmem_py.")) or module.startswith("_"):
            return None
        library = _libraries_in(package).get(module)
        if library is None:
            return None
        return importlib.util.spec_from_file_location(
            name, library, loader=ExtensionFileLoader(name, library)
        )
