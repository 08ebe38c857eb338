from collections.abc import Callable
from typing import Any, final

@final
class Ban:
    def impose(self) -> None: ...

def guarded_reduction(native: Callable[..., Any], position: int) -> Callable[..., Any]: ...
