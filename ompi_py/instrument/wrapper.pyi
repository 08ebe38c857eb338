import enum
from collections.abc import Callable
from typing import Any

class Trait(enum.IntEnum):
    MESSAGES = 1
    BUFFERS = 2
    ONE_SIDED = 4
    POLL = 8
    TRUE_IF_IN_VAIN = 16

class Wrapper:
    def __init__(self, wrapped: Callable[..., Any]) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    @property
    def __wrapped__(self) -> Callable[..., Any]: ...
    def measure_as(self, name: str, kind: str, traits: int) -> None: ...

class MethodWrapper(Wrapper): ...
