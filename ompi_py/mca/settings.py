"""The value of each parameter, and where it came from.

`--mca` beats `configure()`, which beats the environment, which beats the default. Values are fixed once the
engine starts.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import ParameterError
from .kinds import ComponentList, Value, suggestion
from .table import FRAMEWORKS, PARAMETERS, Parameter

ENVIRONMENT_PREFIX = "OMPI_PY_MCA_"


class Setting(NamedTuple):
    value: Value
    source: str


def _find(name: str, source: str) -> Parameter:
    key = name.strip().lower().replace("-", "_")
    if key not in PARAMETERS:
        hint = suggestion(key, PARAMETERS) or "; `ompi-py info` lists them all"
        raise ParameterError(f"{source}: there is no parameter {name!r}{hint}")
    return PARAMETERS[key]


def _parse(parameter: Parameter, value: object, source: str) -> Setting:
    kind = parameter.kind
    try:
        if isinstance(kind, ComponentList) and kind.asks_for(value, "csum"):
            return Setting("csum", source)  # ob1 never declines, so beside it csum would never be chosen.
        return Setting(kind.parse(value), source)
    except ValueError as error:
        raise ParameterError(f"{source}: bad value {value!r} for {parameter.name}: {error}") from None


def _from_environment(environment: Mapping[str, str]) -> dict[str, Setting]:
    found: dict[str, Setting] = {}
    for variable in sorted(environment):
        if not variable.upper().startswith(ENVIRONMENT_PREFIX):
            continue
        if not environment[variable].strip():
            continue  # `NAME= command` is the shell's way to unset.
        source = f"environment {variable}"
        parameter = _find(variable[len(ENVIRONMENT_PREFIX) :], source)
        setting = _parse(parameter, environment[variable], source)
        earlier = found.setdefault(parameter.name, setting)
        if earlier.value != setting.value:
            raise ParameterError(f"{earlier.source} and {variable} set {parameter.name} differently")
    return found


class Settings(dict[str, Setting]):
    """Every parameter, resolved."""

    def __init__(self, environment: Mapping[str, str], configured: Mapping[str, Setting]) -> None:
        super().__init__((name, Setting(entry.default, "default")) for name, entry in PARAMETERS.items())
        self.update(_from_environment(environment))
        self.update(configured)
        cap, first = self.number("pml_free_list_max"), self["pml_free_list_num"]
        if cap == 0:
            raise ParameterError("pml_free_list_max=0 allows no message at all; use -1 for no cap")
        if first.source != "default" and 0 < cap < int(first.value):
            raise ParameterError(f"pml_free_list_num={first.value} is above pml_free_list_max={cap}")
        if self.components("pml")[:1] == ["csum"]:
            self._require_for_checksums("coll", "p2p")
            self._require_for_checksums("scoll", "shm", "basic")

    def _require_for_checksums(self, framework: str, *any_of: str) -> None:
        if set(any_of).isdisjoint(self.components(framework)):
            setting = self[framework]
            raise ParameterError(
                f"{framework}={setting.value} ({setting.source}) contradicts pml=csum "
                f"({self['pml'].source}): those collectives would bypass the checksums; "
                f"allow {any_of[-1]}, or leave {framework} unset"
            )

    @property
    def is_measured(self) -> bool:
        return self.is_on("profile") or self.is_on("trace")

    def number(self, name: str) -> int:
        return int(self[name].value)

    def fraction(self, name: str) -> float:
        return float(self[name].value)

    def is_on(self, name: str) -> bool:
        return bool(self[name].value)

    def word(self, name: str) -> str:
        return str(self[name].value)

    def shown(self, name: str) -> str:
        return PARAMETERS[name].kind.show(self[name].value)

    def components(self, framework: str) -> list[str]:
        """The components that the framework may use, highest priority first."""
        allowed = self.word(framework).split(",")
        ranked = sorted(FRAMEWORKS[framework].components, key=lambda component: -component.priority)
        return [component.name for component in ranked if component.name in allowed]

    def shared(self) -> dict[str, str]:
        """The values on which all ranks must agree."""
        return {name: self.shown(name) for name, entry in PARAMETERS.items() if entry.must_match}


_configured: dict[str, Setting] = {}
_overridden: dict[str, Setting] = {}
_fixed: Settings | None = None


def configure(**parameters: object) -> None:
    """Set parameters, before `ompi_py.MPI` or `oshmem_py.shmem` is imported.

    Raises `ParameterError`, and changes nothing, if a name or a value is bad or it is too late.
    """
    parsed = {}
    for name, value in parameters.items():
        parameter = _find(name, "configure()")
        parsed[parameter.name] = _parse(parameter, value, "configure()")
        if parameter.name in _overridden:
            continue
        if _fixed is not None and _fixed[parameter.name].value != parsed[parameter.name].value:
            raise ParameterError(
                f"configure(): {parameter.name} cannot change once the engine has started; "
                "call configure() before importing ompi_py.MPI or oshmem_py.shmem"
            )
    _configured.update(parsed)


def override(name: str, value: str) -> None:
    """Set a parameter from the command line. Raises `ParameterError` if the name or the value is bad."""
    parameter = _find(name, "--mca")
    _overridden[parameter.name] = _parse(parameter, value, "--mca")


def current() -> Settings:
    """The settings in force, or those that a start now would use."""
    return _fixed or Settings(os.environ, _configured | _overridden)


def fix(settings: Settings) -> None:
    """Record the settings that the engine started with."""
    global _fixed
    _fixed = settings
