"""Rewrite the tables of docs/reference/parameters.md from the installed package's table of parameters."""

import re
from pathlib import Path

from ompi_py.mca.kinds import Choice
from ompi_py.mca.table import FRAMEWORKS, PARAMETERS, Parameter

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference" / "parameters.md"


def _table_of(entry: Parameter) -> str:
    """The heading of its table's first column."""
    if entry.name in FRAMEWORKS:
        return "Framework"
    return "Setting" if entry.name.partition("_")[0] in (*FRAMEWORKS, "memheap") else "Parameter"


def _line(entry: Parameter) -> str:
    choices = f" One of {entry.kind.describe()}." if isinstance(entry.kind, Choice) else ""
    default = entry.kind.show(entry.default)
    return f"| `{entry.name}`{'*' * entry.must_match} | {default} | {entry.help}{choices} |\n"


def updated_page() -> str:
    text = PAGE.read_text()
    for heading in ("Parameter", "Framework", "Setting"):
        header = f"| {heading} | Default | Meaning |\n|---|---|---|\n"
        start = text.index(header)
        rest = re.sub(r"\A(\|.*\n)+", "", text[start:])
        lines = (_line(entry) for entry in PARAMETERS.values() if _table_of(entry) == heading)
        text = text[:start] + header + "".join(lines) + rest
    return text


if __name__ == "__main__":
    PAGE.write_text(updated_page())
