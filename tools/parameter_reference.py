"""Rewrite the table that ends docs/parameters.md from the installed package's table of parameters."""

from __future__ import annotations

from pathlib import Path

from ompi_py.mca.table import PARAMETERS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "parameters.md"
HEADER = "| Parameter | Default | Takes | Meaning |\n|---|---|---|---|\n"


def updated_page() -> str:
    rows = (
        f"| `{entry.name}`{' *' * entry.must_match} | {entry.kind.show(entry.default)} "
        f"| {entry.kind.describe()} | {entry.help} |\n"
        for entry in PARAMETERS.values()
    )
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(updated_page())
