"""Stepping into the import of a module, however the program spells it. This needs nothing compiled."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Execution = Callable[[ModuleType, Callable[[], None]], object]
"""Takes a new module, and the function that runs its body."""


class _Loader:
    """A module's own loader, but for the running of its body."""

    def __init__(self, loader: Any, execution: Execution) -> None:
        self._loader = loader
        self._execution = execution

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._execution(module, functools.partial(self._loader.exec_module, module))


class _Alias:
    """Loads a module by putting another in its place."""

    def __init__(self, target: str) -> None:
        self._target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._target)


class _Finder:
    def __init__(self) -> None:
        self.executions: dict[str, Execution] = {}
        self.aliases: dict[str, Any] = {}

    def go_first(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self.aliases:
            return ModuleSpec(name, self.aliases[name])
        if name in self.executions:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    spec.loader = _Loader(spec.loader, self.executions[name])  # type: ignore[assignment]
                    return spec
        return None


_finder = _Finder()


def intercept(name: str, execution: Execution) -> None:
    """Leave the module's execution to `execution`, unless another has been named for it already.

    The import is not over, for any thread, until that returns. Merely finding the module runs nothing.
    """
    _finder.executions.setdefault(name, execution)
    _finder.go_first()


def alias(name: str, target: str) -> None:
    """Have an import of `name` import `target`, and give that."""
    _finder.aliases[name] = _Alias(target)
    _finder.go_first()
