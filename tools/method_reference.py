"""Rewrite the tables of docs/methods.md from the installed package's table of methods."""

import re
from collections.abc import Iterable
from pathlib import Path

from ompi_py.binding import table

PAGE = Path(__file__).resolve().parents[1] / "docs" / "methods.md"


def _lines(rows: Iterable[table.Row], with_classes: bool) -> str:
    names: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        server = row.served_by + ", counted" * (row.is_counted and row.served_by != table.OURS)
        cell = names.setdefault((row.title, server if row.when == table.ACCELERATED else row.when), [])
        cell += (f"`{class_name}.{name}`" if with_classes else f"`{name}`" for class_name, name in row)
    return "".join(
        f"| {' | '.join(key)} | {' '.join(dict.fromkeys(cell))} |\n" for key, cell in names.items()
    )


def updated_page() -> str:
    text = PAGE.read_text()
    for header, lines in (
        ("| Kind | Served by | Methods |", _lines(table.COMMUNICATORS, with_classes=False)),
        ("| Class or kind | Served by | Methods |", _lines(table.OTHER_CLASSES, with_classes=True)),
        ("| What we add | When | Methods |", _lines(table.IN_SOME_JOBS, with_classes=True)),
    ):
        start = text.index(header)
        rest = re.sub(r"\A(\|.*\n)+", "", text[start:])
        text = f"{text[:start]}{header}\n|---|---|---|\n{lines}{rest}"
    return text


if __name__ == "__main__":
    PAGE.write_text(updated_page())
