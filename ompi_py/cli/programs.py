"""Running a program as the `python` command would: the same `sys.argv`, `sys.path` and `__main__`.

The program's module stays `__main__` for good, so that exit handlers and threads can still pickle from it.
"""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Sequence
from importlib import machinery
from types import CodeType, ModuleType
from typing import Literal, NamedTuple

from ..compat.cpython import run_as_main


class Program(NamedTuple):
    kind: Literal["path", "-m", "-c", "-"]
    subject: str
    """The path, the module's name or the code."""
    arguments: Sequence[str]


def _new_main() -> ModuleType:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=machinery.BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    return main


def _put_first_on_path(folder: str, always: bool = False) -> None:
    """In place of the working folder, which `python -m` put there unless -I or -P kept it from doing so."""
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = folder
    elif always:
        sys.path.insert(0, folder)


def _holds_modules(path: str) -> bool:
    """Whether it is a folder or a zip archive."""
    for hook in sys.path_hooks:
        try:
            hook(path)
        except ImportError:
            continue
        return True
    return False


def _load_script(main: ModuleType, path: str) -> CodeType | None:
    vars(main).update(__file__=path, __cached__=None)
    if path.endswith(".pyc"):
        main.__loader__ = compiled = machinery.SourcelessFileLoader("__main__", path)
        return compiled.get_code("__main__")
    main.__loader__ = source = machinery.SourceFileLoader("__main__", path)
    return compile(source.get_data(path), path, "exec", dont_inherit=True)


def _as_python_takes(code: str) -> str:
    """From 3.14, -c removes the spaces and tabs that begin every line."""
    if sys.version_info < (3, 14) or not code.lstrip("\n").startswith((" ", "\t")):
        return code
    import textwrap

    return textwrap.dedent(code)


def run(program: Program) -> None:
    """Whatever the program raises passes through, so the interpreter ends as it would have."""
    kind, subject, arguments = program
    main = _new_main()
    sys.argv[:] = [subject if kind == "path" else kind, *arguments]
    if kind == "-m":
        run_as_main(subject, sets_argv=True)
    elif kind == "-c":
        _put_first_on_path("")
        exec(compile(_as_python_takes(subject), "<string>", "exec", dont_inherit=True), vars(main))
    elif kind == "-":
        _put_first_on_path("")
        vars(main).update(__file__="<stdin>", __cached__=None)
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), vars(main))
    else:
        path = subject if os.path.isabs(subject) else os.path.join(os.getcwd(), subject)
        if _holds_modules(path):
            _put_first_on_path(path, always=True)
            run_as_main("__main__", sets_argv=False)
        else:
            _put_first_on_path(os.path.dirname(os.path.realpath(path)))
            exec(_load_script(main, path) or "", vars(main))
