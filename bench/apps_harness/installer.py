"""Environments of the programs' own: for each MPI, one from PyPI and one from conda-forge.

They are kept between runs. A stamp file records each step that succeeded, and what it was asked for.
"""

import hashlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from comparison.environments import Environment, UnusableError, mpi_environment
from comparison.processes import BUILD_LIMIT_SECONDS, JobError, execute

from .catalog import Libraries

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


class Installer:
    """Makes environments under `home`, with `wheel` in each."""

    def __init__(self, home: Path, wheel: Path) -> None:
        self._home, self._wheel = home.absolute(), wheel.absolute()
        self._digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        self._failures: dict[Path, str] = {}

    def provide(self, mpi: str, libraries: Libraries | None) -> Environment:
        """Return an environment with the libraries on `mpi`, or raise UnusableError with the reason."""
        if libraries and libraries.from_conda:
            path = self._home / f"conda-{mpi}"
            packages = (f"python={PYTHON_VERSION}", "pip", "numpy", "mpi4py", mpi, *libraries.packages)
            self._once(path, libraries.packages[0], packages, lambda: _create_from_conda(path, *packages))
            self._once(path, "ompi-py", self._digest, lambda: self._install_wheel(path))
        else:
            path = self._home / mpi
            self._once(path, mpi, (sys.base_prefix, sys.version), lambda: self._create_from_pypi(path, mpi))
            self._once(path, "ompi-py", self._digest, lambda: self._install_wheel(path))
            if libraries:
                self._once(path, libraries.packages[0], libraries, lambda: self._install(path, libraries))
        return mpi_environment(path)

    def _once(self, path: Path, name: str, request: object, step: Callable[[], None]) -> None:
        stamp = path / f".installed-{name}"
        if stamp.exists() and stamp.read_text() == repr(request):
            return
        if stamp not in self._failures:
            print(f"Installing {name} in {path}", file=sys.stderr)
            try:
                step()
                stamp.write_text(repr(request))
                return
            except (JobError, UnusableError) as error:
                self._failures[stamp] = (
                    f"{name} did not install: {self._reason(f'{path.name}-{name}', error)}"
                )
        raise UnusableError(self._failures[stamp])

    def _reason(self, name: str, error: Exception) -> str:
        """Return one line; where a tool said more, that goes to a file."""
        lines = str(error).strip().splitlines()
        if len(lines) == 1:
            return lines[0]
        log = self._home / f"{name}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(f"{error}\n")
        blamed = [line for line in lines[2:] if "error" in line.lower()] or lines[:1]
        return f"{blamed[-1].strip()} (see {log})"

    def _create_from_pypi(self, path: Path, mpi: str) -> None:
        execute([sys.executable, "-m", "venv", "--clear", path], {})
        _pip(path, {}, f"{self._wheel}[{mpi}]")

    def _install_wheel(self, path: Path) -> None:
        _pip(path, {}, "--force-reinstall", "--no-deps", str(self._wheel))

    def _install(self, path: Path, libraries: Libraries) -> None:
        if not libraries.needs_fftw:
            _pip(path, {}, *libraries.packages)
        else:  # pip's cache might hold a build against an FFTW that has gone.
            _pip(path, self._find_fftw(), "--no-cache-dir", *libraries.packages)

    def _find_fftw(self) -> dict[str, str]:
        """Return the variables with which to build against the system's FFTW, or else conda-forge's."""
        try:
            execute(["cc", "-E", "-include", "fftw3.h", "-x", "c", "-"], {})
            return {}
        except (JobError, OSError):
            if not shutil.which("micromamba"):
                raise UnusableError(
                    "it needs FFTW (Debian's libfftw3-dev), or micromamba to get it"
                ) from None
        path, package = self._home / "fftw", "fftw=*=nompi_*"
        self._once(path, "fftw", package, lambda: _create_from_conda(path, package))
        return {"FFTW_ROOT": str(path), "LDFLAGS": f"-Wl,-rpath,{path}/lib"}


def _pip(path: Path, variables: dict[str, str], *arguments: str) -> None:
    command = [str(path / "bin/python"), "-m", "pip", "--disable-pip-version-check", "install", "--quiet"]
    execute([*command, *arguments], variables, BUILD_LIMIT_SECONDS)


def _create_from_conda(path: Path, *packages: str) -> None:
    if not shutil.which("micromamba"):
        raise UnusableError("it comes from conda-forge, and micromamba is not on the PATH")
    shutil.rmtree(path, ignore_errors=True)
    command = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    execute([*command, "--prefix", path, *packages], {}, BUILD_LIMIT_SECONDS)
