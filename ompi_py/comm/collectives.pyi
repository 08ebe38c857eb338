from collections.abc import Callable
from typing import Any

METHODS: tuple[Callable[..., object], ...]

def counting(native: Callable[..., Any], name: str) -> Callable[..., Any]: ...
