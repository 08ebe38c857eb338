"""From a trace's file to an image's."""

from __future__ import annotations

from pathlib import Path

from .trace_file import TraceError, read_trace


def plot(source: Path, target: Path | None, start: float | None, end: float | None) -> Path:
    try:
        from .picture import draw
    except ImportError as error:
        raise TraceError(
            f"plot needs matplotlib 3.7 or later ({error}); pip install 'ompi-py[plot]'"
        ) from None
    trace = read_trace(source)
    target = target or source.with_suffix(".png")
    target = target if target.suffix else target.with_name(f"{target.name}.png")
    if target.exists() and target.samefile(source):
        raise TraceError(f"the image would overwrite the trace {source}; name another with --output")
    figure = draw(trace, start, end)
    try:
        figure.savefig(target)
    except (OSError, ValueError) as error:
        raise TraceError(f"cannot write {target}: {error}") from None
    return target
