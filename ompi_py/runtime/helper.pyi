from collections.abc import Callable
from typing import Any

def call_without_helper(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any: ...
