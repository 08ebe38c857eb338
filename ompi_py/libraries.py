"""Finding the compiled modules. Those of a layer share one library, since each library costs time to load.

On a cluster's file system, where every rank opens every file, that cost is many times higher.
"""

import functools
import importlib.util
import os
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec


@functools.cache
def _library_of(package: str, layer: str) -> str | None:
    library = importlib.util.find_spec(f"{package}.{layer}._{package}_{layer}")
    return library.origin if library else None


@functools.cache
def _files_in(folder: str) -> list[str]:
    return os.listdir(folder)


class Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        parts = name.split(".")
        if parts[0] not in ("ompi_py", "oshmem_py") or len(parts) < 3 or not path:
            return None
        library = _library_of(*parts[:2]) if f"{parts[-1]}.pyx" in _files_in(path[0]) else None
        if library is None:
            return None
        return importlib.util.spec_from_file_location(
            name, library, loader=ExtensionFileLoader(name, library)
        )
