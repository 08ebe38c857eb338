"""Check that each layer imports and cimports only itself and the layers below it.

Usage: check_layers.py [ROOT]
"""

import io
import re
import sys
import tokenize
from collections.abc import Iterator
from pathlib import Path

# Lowest first. A package's other top-level modules stand at TOP.
TOP = "__init__"
LAYERS = {
    "ompi_py": (
        *("errors", "mca", "system", "compat", "instrument", "kernels", "channel", "btl", "datatype"),
        *("pml", "coll", "runtime", "diagnose", "binding", "compiled", TOP, "cli", "__main__"),
    ),
    "oshmem_py": ("memheap", "atomic", "spml", "scoll", "runtime", "args", "api", "compiled", TOP),
}
# Users' extensions link to it by this name, but it belongs to `compiled`.
POINTERS = ("oshmem_py", "api", "pointers")
SUFFIXES = (".py", ".pyi", ".pyx", ".pxd")

FROM_IMPORT = re.compile(r"\bfrom (?P<dots>[. ]*)(?P<module>[\w. ]*?) ?\bc?import (?P<names>.+)")
PLAIN_IMPORT = re.compile(r"\bc?import (?P<names>.+)")
INCLUDE = re.compile(r"""include \w*['"]""")

Name = tuple[str, ...]


def statements(source: str) -> Iterator[tuple[int, str]]:
    """Give each statement on one line, with its number, less comments and the contents of strings.

    Cython is not Python to `ast`, but it is to the tokenizer.
    """
    words: list[str] = []
    line = 0
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.NEWLINE or token.exact_type == tokenize.SEMI:
            yield line, " ".join(words)
            words = []
        elif token.type in (tokenize.NAME, tokenize.OP, tokenize.STRING):
            line = line if words else token.start[0]
            words.append('""' if token.type == tokenize.STRING else token.string)


def split_name(text: str) -> Name:
    return tuple(re.findall(r"\w+", text.partition(" as ")[0]))


def imported_names(statement: str, package: Name) -> list[Name]:
    """Give the full dotted name of each thing that a statement in `package` imports."""
    base: Name = ()
    if match := FROM_IMPORT.search(statement):
        dots = match["dots"].count(".")
        base = (package[: len(package) - dots + 1] if dots else ()) + split_name(match["module"])
    elif not (match := PLAIN_IMPORT.search(statement)):
        return []
    return [base + split_name(name) for name in match["names"].split(",") if name.strip(" )")]


def height(name: Name) -> tuple[int, int]:
    layers = LAYERS[name[0]]
    layer = "compiled" if name[:3] == POINTERS else name[1] if len(name) > 1 and name[1] in layers else TOP
    return list(LAYERS).index(name[0]), layers.index(layer)


def check_file(root: Path, path: Path) -> Iterator[str]:
    relative = path.relative_to(root)
    module = relative.with_suffix("").parts
    if len(module) > 2 and module[1] not in LAYERS[module[0]]:
        yield f"{relative}:1: {module[1]} is not a known layer of {module[0]}; add it to LAYERS"
        return
    for line, statement in statements(path.read_text(encoding="utf-8")):
        if INCLUDE.match(statement):
            yield f"{relative}:{line}: textual include; use a module with a .pxd file"
        for name in imported_names(statement, module[:-1]):
            if name and name[0] in LAYERS and height(name) > height(module):
                yield f"{relative}:{line}: {'.'.join(module[:2])} may not use {'.'.join(name)}, above it"


def check_tree(root: Path) -> list[str]:
    problems = []
    for package in LAYERS:
        paths = sorted(path for path in (root / package).rglob("*") if path.suffix in SUFFIXES)
        if not paths:
            problems.append(f"{package}: no source files under {root}")
        for path in paths:
            problems.extend(check_file(root, path))
    return problems


def main(arguments: list[str]) -> int:
    problems = check_tree(Path(arguments[0]) if arguments else Path(__file__).resolve().parents[1])
    print("\n".join(problems) or "The layers are in order.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
