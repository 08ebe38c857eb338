"""Choosing among a framework's components: each accepts or declines, and the highest priority wins."""

from __future__ import annotations

from collections.abc import Mapping

from ..errors import ParameterError
from .settings import Settings


def choose(settings: Settings, framework: str, accepts: Mapping[str, bool], purpose: str) -> str:
    """The name of the best component among those that the settings allow and that accept."""
    for name in settings.components(framework):
        if accepts[name]:
            return name
    setting = settings[framework]
    raise ParameterError(
        f"{framework}={setting.value} ({setting.source}) leaves no component {purpose}; "
        f"allow more components, or leave {framework} unset"
    )
