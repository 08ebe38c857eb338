"""The standard's SHMEM_* environment variables, and the name and version that they print."""

from __future__ import annotations

import os
import re
import sys

from ompi_py import ParameterError, __version__
from ompi_py.mca.settings import Settings

MAJOR_VERSION = 1
MINOR_VERSION = 6
VENDOR_STRING = f"oshmem-py {__version__}"
MAX_NAME_LEN = 256

_HELP = {
    "VERSION": "print the library's version at start",
    "INFO": "print this text at start",
    "SYMMETRIC_SIZE": "bytes per PE in the heap's first segment, such as 512m or 1.5g; it grows when full",
    "DEBUG": "print each PE's place, the time of each start-up step, and each growth of the heap",
}
# Text after the unit is dropped, by the standard's rule.
_SIZE = r"\+?(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d{1,2}))?\s*(?:([kmgt]).*|b|bytes?)?"


def _spelling(name: str) -> str | None:
    """The variable that gives a setting, if any does. The deprecated twin loses."""
    return next((spelled for spelled in (f"SHMEM_{name}", f"SMA_{name}") if spelled in os.environ), None)


def is_debugging() -> bool:
    return _spelling("DEBUG") is not None


def debug(pe: int, text: str) -> None:
    if is_debugging():
        sys.stderr.write(f"oshmem-py on PE {pe}: {text}\n")
        sys.stderr.flush()


def parse_size(text: str) -> int:
    """A number of bytes, rounded up. Raises ValueError."""
    match = re.fullmatch(_SIZE, text.strip().lower())
    if match is None:
        raise ValueError("expected a number of bytes, such as 4096, 512m or 1.5g")
    whole, decimals, exponent, unit = match.groups(default="")
    scaled = int(whole + decimals) << 10 * " kmgt".index(unit or " ")
    tens = int(exponent or 0) - len(decimals)
    return int(-(-scaled * 10 ** max(tens, 0) // 10 ** max(-tens, 0)))


def first_segment_size(settings: Settings) -> int:
    """SHMEM_SYMMETRIC_SIZE, or the parameter `memheap_size`; the larger if both are given."""
    variable, parameter = _spelling("SYMMETRIC_SIZE"), settings.number("memheap_size")
    if variable is None or not os.environ[variable].strip():
        return parameter
    try:
        size = parse_size(os.environ[variable])
    except ValueError as error:
        raise ParameterError(f"bad value {os.environ[variable]!r} for {variable}: {error}") from None
    return size if settings["memheap_size"].source == "default" else max(size, parameter)


def print_what_was_asked() -> None:
    """For PE 0 to call at start."""
    if _spelling("VERSION") or _spelling("INFO"):
        print(f"{VENDOR_STRING}, OpenSHMEM {MAJOR_VERSION}.{MINOR_VERSION}", flush=True)
    if _spelling("INFO"):
        for name, text in _HELP.items():
            variable = _spelling(name)
            value = "unset" if variable is None else repr(os.environ[variable])
            print(f"  SHMEM_{name:<15} {value:<8} {text}")
        print("  `ompi-py info` lists the other parameters.", flush=True)
