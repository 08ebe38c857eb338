"""What `python -m ompi_py` and `python -m oshmem_py` share: the command line, and running its program."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence

from .. import __version__
from ..errors import ParameterError
from ..mca import settings
from ..runtime import uncaught
from . import programs
from .programs import Program

USAGE = "usage: python -m {} [--mca NAME VALUE]... (SCRIPT | -m MODULE | -c CODE | -) [ARGUMENT]..."
OPTIONS = """\
  --mca NAME VALUE  set a parameter; `ompi-py info` lists them
  --version         show the version
  -h, --help        show this text"""


class UsageError(Exception):
    pass


def _take_parameter(words: list[str]) -> None:
    if words and "=" in words[0]:
        words[:1] = words[0].split("=", 1)
    if len(words) < 2 or words[0].startswith("-"):
        raise UsageError("--mca needs a name and a value")
    settings.override(words.pop(0), words.pop(0))


def _take_program(words: list[str]) -> Program:
    if words[:1] == ["--"]:
        del words[0]
    elif words and words[0].startswith("-"):
        option, attached = words[0][:2], words[0][2:]
        if option == "-":
            return Program("-", "", words[1:])
        if option not in ("-m", "-c"):
            raise UsageError(f"unknown option {words[0]}; Python's own options go before its -m")
        rest = [attached, *words[1:]] if attached else words[1:]
        if not rest:
            raise UsageError(f"{option} needs {'the name of a module' if option == '-m' else 'code'}")
        return Program("-m" if option == "-m" else "-c", rest[0], rest[1:])
    if not words:
        raise UsageError("no program is named")
    if not os.access(words[0], os.R_OK):
        cause = "permission denied" if os.path.exists(words[0]) else "there is no such file"
        raise UsageError(f"cannot open {words[0]!r}: {cause}")
    return Program("path", words[0], words[1:])


def _parse(package: str, summary: str, words: list[str]) -> Program:
    while words and words[0].partition("=")[0] in ("--mca", "-mca"):
        attached = words.pop(0).partition("=")[2]
        words[:0] = [attached] if attached else []
        _take_parameter(words)
    if words[:1] in (["-h"], ["--help"]):
        print(USAGE.format(package), summary, OPTIONS, sep="\n\n")
        sys.exit()
    if words[:1] == ["--version"]:
        print(package, __version__)
        sys.exit()
    return _take_program(words)


def run_command_line(package: str, summary: str, stand_in: Callable[[], None], words: Sequence[str]) -> None:
    """Run the program that `words` name, once `stand_in` has prepared what its imports will find."""
    try:
        program = _parse(package, summary, list(words))
    except (UsageError, ParameterError) as error:
        usage = f"{USAGE.format(package)}\n" if isinstance(error, UsageError) else ""
        sys.stderr.write(f"{package}: {error}\n{usage}")
        sys.exit(2)
    stand_in()
    try:
        programs.run(program)
    except BaseException as error:
        uncaught.note_ending(error)
        raise
