"""Rewrite the table of docs/reference/methods.md from the installed package's table of methods."""

import re
from pathlib import Path

from ompi_py.binding import table

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference" / "methods.md"
HEADER = "| Kind | Served by | Methods |\n|---|---|---|\n"


def updated_page() -> str:
    names: dict[tuple[str, str], list[str]] = {}
    for row in table.COMMUNICATORS:
        server = row.served_by + ", counted" * (row.is_counted and row.served_by != table.OURS)
        names.setdefault((row.title, server), []).extend(f"`{name}`" for _, name in row)
    lines = (f"| {' | '.join(key)} | {' '.join(dict.fromkeys(cell))} |\n" for key, cell in names.items())
    before, _, after = PAGE.read_text().partition(HEADER)
    return before + HEADER + "".join(lines) + re.sub(r"\A(\|.*\n)+", "", after)


if __name__ == "__main__":
    PAGE.write_text(updated_page())
