"""Make every entry into a translated module take the binding lock, which exists on free-threaded Python.

Cython has no directive for that, so its C is edited. Code that needs the GIL can be entered in three ways: as
something that Python calls, by `with gil`, or through a pointer to a `cdef` function. C with an entry of an
unexpected form compiles only for a Python with a GIL. The macros are in ompi_py/compat/free_threading.h.
"""

import re
from pathlib import Path
from typing import Any

from Cython.Compiler import ExprNodes, ModuleNode

# Cython's prefixes for a `def`, a property or a special method; for a generator's body; and for the module's.
CALLED_BY_PYTHON = re.compile(r"__pyx_(?:pw|gb|pymod_exec)_\w+")
DEFINITION = re.compile(r"\n(?:CYTHON_UNUSED )?static [^;{}()=\n]*[ *](\w+)\([^;{}]*\{")
WITH_GIL = {
    "PyGILState_STATE __pyx_gilstate_save": "ROOM_FOR_BINDING_LOCK PyGILState_STATE __pyx_gilstate_save",
    "__pyx_gilstate_save = __Pyx_PyGILState_Ensure(": "__pyx_gilstate_save = ENSURE_WITH_BINDING_LOCK(",
    "__Pyx_PyGILState_Release(__pyx_gilstate_save": "RELEASE_WITH_BINDING_LOCK(__pyx_gilstate_save",
    '#include "Python.h"': '#include "Python.h"\n#include "ompi_py/compat/free_threading.h"',
}


def functions_pointed_to(node: Any, role: str = "") -> set[str]:
    """The C names of our `cdef` functions that need the GIL, and are used other than by being called."""
    found = set()
    entry = node.entry if isinstance(node, ExprNodes.NameNode) and role != "function" else None
    if entry and entry.is_cfunction and not entry.type.nogil and entry.visibility != "extern":
        found.add(entry.cname)
    for attribute in node.child_attrs or ():
        children = getattr(node, attribute, None)
        for child in children if isinstance(children, list) else [children]:
            if hasattr(child, "child_attrs"):
                found |= functions_pointed_to(child, attribute)
    return found


def with_locks(code: str, pointed_to: set[str]) -> str:
    entries = pointed_to | set(CALLED_BY_PYTHON.findall(code))
    missed = set(entries)

    def lock(definition: re.Match[str]) -> str:
        missed.discard(definition[1])
        return definition[0] + (" WITH_BINDING_LOCK;" if definition[1] in entries else "")

    locked = DEFINITION.sub(lock, code)
    for old, new in WITH_GIL.items():
        locked = locked.replace(old, new)
    if "= __Pyx_PyGILState_Ensure()" in locked:
        missed.add("with gil")
    if missed or not entries:
        complaint = f"tools/locking.py cannot lock these entries: {', '.join(sorted(missed)) or 'all'}"
        return f'{code}\n#ifdef Py_GIL_DISABLED\n#error "{complaint}"\n#endif\n'
    return locked


def lock_what_is_translated() -> None:
    """From now on, in this process."""
    module: Any = ModuleNode.ModuleNode
    generate = module.generate_c_code

    def generate_with_locks(tree: Any, scope: Any, options: Any, result: Any) -> None:
        pointed_to = functions_pointed_to(tree)
        generate(tree, scope, options, result)
        output = Path(result.c_file)
        code = output.read_text("utf-8")
        output.unlink()  # If we are interrupted, it must not pass for up to date.
        output.write_text(with_locks(code, pointed_to), "utf-8")

    module.generate_c_code = generate_with_locks
