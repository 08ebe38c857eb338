"""Choosing among a framework's components: each accepts or declines, and the highest priority wins."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

from ..errors import ParameterError
from .settings import Settings

Module = TypeVar("Module")


def select(
    settings: Settings, framework: str, offers: Mapping[str, Callable[[], Module | None]], purpose: str
) -> tuple[str, Module]:
    """The name and module of the best component that does not decline, by offering None."""
    for name in settings.components(framework):
        module = offers[name]()
        if module is not None:
            return name, module
    raise nothing_selected(settings, framework, purpose)


def choose(settings: Settings, framework: str, accepts: Mapping[str, bool], purpose: str) -> str:
    """The name of the best component among those that accept."""
    for name in settings.components(framework):
        if accepts[name]:
            return name
    raise nothing_selected(settings, framework, purpose)


def nothing_selected(settings: Settings, framework: str, purpose: str) -> ParameterError:
    setting = settings[framework]
    return ParameterError(
        f"{framework}={setting.value} ({setting.source}) leaves no component {purpose}; "
        f"allow more components, or leave {framework} unset"
    )
