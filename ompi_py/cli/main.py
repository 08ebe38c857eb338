"""The `ompi-py` command."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import __version__, install
from ..errors import ParameterError, StartupError
from ..mca import settings as parameters
from ..mca.kinds import Duration
from ..mca.table import FRAMEWORKS, PARAMETERS


def _describe_mpi() -> dict[str, Any]:
    """What mpi4py loads. MPI is not started, so this works on a login node too."""
    import mpi4py

    from ..runtime.library import load_mpi

    os.environ.pop("MPI4PY_RC_INITIALIZE", None)
    mpi4py.rc.initialize = False
    try:
        mpi = load_mpi()
    except StartupError as error:
        return {"mpi4py": mpi4py.__version__, "error": str(error)}
    vendor, version = mpi.get_vendor()
    return {
        "mpi4py": mpi4py.__version__,
        "vendor": vendor,
        "version": ".".join(map(str, version)),
        "standard": ".".join(map(str, mpi.Get_version())),
        "module": mpi.__file__,
    }


def gather_info() -> dict[str, Any]:
    settings = parameters.current()
    return {
        "version": __version__,
        "mpi": _describe_mpi(),
        "components": {
            name: [
                {**component._asdict(), "enabled": component.name in settings.components(name)}
                for component in framework.components
            ]
            for name, framework in FRAMEWORKS.items()
        },
        "parameters": {
            name: {
                "value": settings[name].value,
                "source": settings[name].source,
                "default": parameter.default,
                "accepts": parameter.kind.describe(),
                "must_match": parameter.must_match,
                "help": parameter.help,
            }
            for name, parameter in PARAMETERS.items()
        },
    }


def format_info(info: dict[str, Any]) -> str:
    mpi = info["mpi"]
    library = mpi.get("error") or f"{mpi['vendor']} {mpi['version']} (MPI {mpi['standard']})"
    lines = [
        f"ompi-py {info['version']}, mpi4py {mpi['mpi4py']}",
        f"MPI: {library}",
        "",
        "Components, by priority",
    ]
    for name, components in info["components"].items():
        lines.append(f"  {name}: {FRAMEWORKS[name].help}")
        for component in components:
            note = "" if component["enabled"] else " (left out)"
            lines.append(f"    {component['name']:<8}{component['priority']:>4}  {component['help']}{note}")
    lines += ["", f"Parameters (set with --mca, ompi_py.configure or {parameters.ENVIRONMENT_PREFIX}<name>)"]
    for name, parameter in info["parameters"].items():
        lines.append(f"  {name} = {PARAMETERS[name].kind.show(parameter['value'])}  [{parameter['source']}]")
        lines.append(f"      {parameter['help']}")
    return "\n".join(lines)


def _show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # The reader, `head` say, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _info(options: argparse.Namespace) -> int:
    info = gather_info()
    _show(json.dumps(info, indent=2) if options.json else format_info(info))
    return 1 if "error" in info["mpi"] else 0


def _check(options: argparse.Namespace) -> int:
    from ..runtime.startup import running

    with contextlib.suppress(ParameterError):  # The start tells all ranks of it.
        if parameters.current()["pml"].source == "default":
            parameters.configure(pml="csum")
    install()
    from .check.command import check

    runtime = running()
    assert runtime is not None
    return check(
        runtime,
        _show,
        wants_json=options.json,
        wants_bar=options.progress,
        repeats=options.repeat,
        timeout=options.timeout,
    )


def _plot(options: argparse.Namespace) -> int:
    from .plot.command import plot
    from .plot.trace_file import TraceError

    try:
        _show(str(plot(options.trace, options.output, options.start, options.end)))
    except TraceError as error:
        print(f"ompi-py: {error}", file=sys.stderr)
        return 2
    return 0


def _seconds(text: str) -> float:
    try:
        return Duration().parse(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a time such as 2.5 or 40ms, not {text!r}") from None


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if kind(text) > 0:
                return kind(text)
        raise argparse.ArgumentTypeError(f"expected a {'whole ' * (kind is int)}number above 0, not {text!r}")

    return parse


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ompi-py", description="Fast messages between Python processes.")
    parser.add_argument("--version", action="version", version=f"ompi-py {__version__}")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--json", action="store_true", help="print JSON instead of text")
    common.add_argument(
        "--mca",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter, as the runners do",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    purpose = "show the MPI in use, the components and the parameters"
    commands.add_parser("info", parents=[common], help=purpose).set_defaults(run=_info)
    check = commands.add_parser(
        "check",
        parents=[common],
        help="under mpiexec, test the links between all ranks",
        description="Under mpiexec, send patterned messages between all pairs of ranks, and show each link's "
        "latency, bandwidth and errors. The exit status is 1 if any data was damaged, repaired or not.",
    )
    check.set_defaults(run=_check)
    check.add_argument("--repeat", type=_positive(int), default=1, metavar="N", help="test each link N times")
    check.add_argument(
        "--timeout",
        type=_positive(float),
        default=60,
        metavar="SECONDS",
        help="after which a link on which nothing moves has failed (default: %(default)s)",
    )
    check.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show a progress bar, or nothing (default: a line every few seconds)",
    )
    purpose = "draw the timeline and the traffic matrix of a trace"
    plot = commands.add_parser("plot", help=purpose, description=f"{purpose.capitalize()}.")
    plot.set_defaults(run=_plot, mca=[])
    plot.add_argument("trace", type=Path, metavar="FILE", help="what a job with trace=FILE has written")
    plot.add_argument(
        "-o", "--output", type=Path, metavar="IMAGE", help="a .png, .svg or .pdf (default: FILE as .png)"
    )
    for edge in ("start", "end"):
        plot.add_argument(f"--{edge}", type=_seconds, metavar="SECONDS", help=f"the timeline's {edge}")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _make_parser().parse_args(arguments)
    try:
        for name, value in options.mca:
            parameters.override(name, value)
        status: int = options.run(options)
    except (ParameterError, StartupError) as error:
        print(f"ompi-py: {error}", file=sys.stderr)
        return 2
    return status
