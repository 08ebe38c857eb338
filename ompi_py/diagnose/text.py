"""What the reports for people have in common."""

from collections.abc import Sequence


def counted(count: float, noun: str, form: str = "") -> str:
    return f"{count:{form}} {noun}{'s' * (count != 1)}"


def align(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """The lines of a table. `sides` has < or > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
