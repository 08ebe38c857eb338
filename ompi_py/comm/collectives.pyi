from collections.abc import Callable
from typing import Any

METHODS: tuple[Callable[..., object], ...]

def serve_other_reductions(name: str, method: Callable[..., object]) -> None: ...
def counting(native: Callable[..., Any], name: str) -> Callable[..., Any]: ...
