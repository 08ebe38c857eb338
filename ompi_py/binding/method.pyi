from collections.abc import Callable
from typing import Any, final

@final
class Method:
    on_communicator: Callable[..., Any] | None
    on_stand_in: Callable[..., Any] | None
    around: Callable[..., Any] | None
    stand_in: type | None
    before_native: Callable[[Any], None] | None
    def count_calls(self) -> None: ...

def wrap(mpi_class: type, name: str) -> Method: ...
