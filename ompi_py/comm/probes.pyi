from collections.abc import Callable
from typing import final

METHODS: tuple[Callable[..., object], ...]

@final
class Message: ...

def probing_class_method(call: str) -> Callable[..., object]: ...
